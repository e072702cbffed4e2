// Out of memory, and warnings on set-up and disk. Each is announced once, and stays listed in the bar.

import { Notice, element, tell } from "./elements.js";
import { counted, size } from "./wording.js";

const ANNOUNCED = "podbay:announced";

function memoryWarning({ out_of_memory_kills: kills, memory_limit_bytes: limit }) {
  if (!kills) return null;
  const ended = kills === 1 ? "a process was ended" : `a process was ended ${counted(kills, "time")}`;
  return `Out of memory: ${ended}. The limit is ${size(limit)}; load less at once, or choose a larger machine.`;
}

export function currentWarnings(status) {
  return [memoryWarning(status), ...status.warnings].filter(Boolean);
}

export function showWarnings(session) {
  const log = element("a", { href: logUrl(session), target: "_blank" }, "Show the log");
  return tell("Warnings", ...currentWarnings(session.status), log);
}

export function announceWarnings(session) {
  const notices = new Map();
  const showLog = { label: "Show the log", callback: () => window.open(logUrl(session), "_blank") };
  session.watch(() => {
    const warnings = session.hasEnded ? [] : currentWarnings(session.status);
    for (const [message, notice] of notices) {
      if (warnings.includes(message)) continue;
      notice.follow(null);
      notices.delete(message);
      remember(session, (announced) => announced.filter((each) => each !== message));
    }
    if (document.hidden) return; // or a tab that nobody sees would use up the one announcement
    for (const message of warnings.filter((each) => !notices.has(each))) {
      const ofMemory = message === memoryWarning(session.status);
      const notice = new Notice();
      notices.set(message, notice);
      notice.follow(!recall(session).includes(message), () => {
        remember(session, (announced) => [...announced, message]);
        return { message, type: ofMemory ? "error" : "warning", actions: ofMemory ? [] : [showLog] };
      });
    }
  });
}

function logUrl(session) {
  return `${session.consoleUrl}#log`;
}

// Notebook opens a page for each file, so what has been said is kept where all of them see it.
function recall(session) {
  const { id, messages } = JSON.parse(localStorage.getItem(ANNOUNCED) ?? "{}");
  return id === session.status.session_id ? messages : [];
}

function remember(session, change) {
  const messages = change(recall(session));
  localStorage.setItem(ANNOUNCED, JSON.stringify({ id: session.status.session_id, messages }));
}
