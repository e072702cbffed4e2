// In a session without IPUs: the workspace's place in the queue, and the switch when its turn comes.

import { Notice, tell } from "./elements.js";
import { clockTime } from "./wording.js";

const TITLE_MARK = "● Your turn: ";

export function placeInQueue({ queue_position: place, machine_type: machine, latest_start: latest }) {
  const waiting = place ? `Number ${place} in the queue for ${machine}` : `In the queue for ${machine}`;
  return latest ? `${waiting}, by ${clockTime(new Date(latest))}` : waiting;
}

export function offerTurn(session, accept) {
  const notice = new Notice();
  const isOffered = () => !session.hasEnded && Boolean(session.record?.queued?.turn_offered);
  const markTitle = () => {
    const title = (isOffered() ? TITLE_MARK : "") + document.title.replace(TITLE_MARK, "");
    if (document.title !== title.trim()) document.title = title;
  };
  // Jupyter rewrites the title whenever another document comes to the front.
  new MutationObserver(markTitle).observe(document.querySelector("title"), { childList: true });
  session.watch(() => {
    markTitle();
    notice.follow(isOffered(), () => ({
      message:
        `It is your turn: ${session.record.queued.machine_type} is ready. ` +
        "Switching saves your files and restarts the workspace.",
      type: "success",
      actions: [{ label: "Switch", displayType: "accent", callback: accept }],
    }));
  });
}

export async function takeTurn(session, documents) {
  if (session.leaving) return;
  session.leaving = true;
  try {
    await documents.saveAll();
    const { unsaved } = documents;
    if (unsaved.length) throw new Error(`Save or close these first: ${unsaved.join(", ")}.`);
    await session.ask("POST", "switch");
    location.assign(`${session.consoleUrl}?open`);
  } catch (error) {
    session.leaving = false;
    await tell("The workspace was not switched", error.message);
  }
}
