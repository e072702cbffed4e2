// The deadline: warnings as it nears, a save ahead of it, and Extend.

import { Notice, tell } from "./elements.js";
import { Notification } from "./jupyter.js";
import { clockTimeIn, duration } from "./wording.js";

const URGENCIES = [
  { minutes: 2, type: "error" },
  { minutes: 15, type: "warning" },
];
const SAVE_AHEAD_SECONDS = 20; // a large notebook may need more than the few seconds that a stop allows
const LEAST_EXTENSION_SECONDS = 60;

let extending = false;

export function urgency(secondsLeft) {
  return URGENCIES.find(({ minutes }) => secondsLeft <= minutes * 60);
}

export function warnBeforeDeadline(session) {
  const notice = new Notice();
  session.watch(() => {
    const level = !session.hasEnded && urgency(session.secondsLeft);
    notice.follow(level && `${level.type} ${session.status.deadline}`, () => ({
      message:
        `This session stops in under ${level.minutes} minutes, at ${clockTimeIn(session.secondsLeft)}. ` +
        "Open files are saved first; variables are lost.",
      type: level.type,
      actions: [{ label: "Extend", displayType: "accent", callback: () => extend(session) }],
    }));
  });
}

export function saveBeforeDeadline(session, documents) {
  let savedFor = null;
  session.watch(() => {
    const { deadline, stopping } = session.status;
    if (session.secondsLeft > SAVE_AHEAD_SECONDS || savedFor === deadline || stopping) return;
    savedFor = deadline;
    documents.saveAll();
  });
}

export async function extend(session) {
  if (extending) return; // a double click asks once
  extending = true;
  const refusal = await askForTime(session).catch((error) => error.message);
  extending = false;
  if (refusal && !session.hasEnded) await tell("This session cannot be extended now", refusal);
}

/** Returns the reason, if the answer is no. */
async function askForTime(session) {
  const { seconds, most_seconds: most, limit } = (await session.ask("GET", "session")).extension;
  if (seconds < LEAST_EXTENSION_SECONDS) return limit;
  const before = session.record.session.deadline;
  const after = (await session.ask("POST", "extend", { seconds })).session.deadline;
  if (after === before) {
    const message = "More time was granted, but the host has not confirmed it. Go by the countdown.";
    Notification.warning(message, { autoClose: false });
  } else {
    const why = seconds === most ? ` ${limit}` : "";
    Notification.success(`Extended by ${duration(seconds)}.${why}`, { autoClose: 8000 });
  }
  return null;
}
