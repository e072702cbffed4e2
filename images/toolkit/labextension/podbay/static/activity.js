// Idleness. The server sees kernels, processes and saves for itself; only the tab sees the person.

import { Notice } from "./elements.js";
import { request } from "./requests.js";
import { clockTimeIn } from "./wording.js";

const REPORT_EVERY_MS = 2000;
const WARN_AHEAD_SECONDS = 300;

let reportedAt = -Infinity;

function report() {
  if (performance.now() - reportedAt < REPORT_EVERY_MS) return;
  reportedAt = performance.now();
  request("POST", "podbay/activity").catch(() => null); // the next key press tries again
}

export function reportActivity() {
  for (const type of ["keydown", "input", "pointerdown", "wheel"]) {
    document.addEventListener(type, (event) => event.isTrusted && report(), { capture: true, passive: true });
  }
}

export function warnBeforeIdleStop(session) {
  const notice = new Notice();
  session.watch(() => {
    const { idle_deadline: deadline, idle_limit_seconds: limit } = session.status;
    const left = session.secondsUntil(deadline);
    const near = left <= Math.min(WARN_AHEAD_SECONDS, limit / 2) && left < session.secondsLeft;
    notice.follow(near && !session.hasEnded, () => ({
      message: `This session is idle, and stops at ${clockTimeIn(left)} unless something runs or you type.`,
      type: "warning",
      actions: [{ label: "Keep it running", displayType: "accent", callback: report }],
    }));
  });
}
