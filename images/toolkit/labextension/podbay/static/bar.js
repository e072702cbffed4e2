// The strip at the top right: the way back to the console, the machine, warnings, the queue, the countdown.

import { element, showText } from "./elements.js";
import { Widget } from "./jupyter.js";
import { placeInQueue } from "./queue.js";
import { urgency } from "./time-limit.js";
import { currentWarnings } from "./warnings.js";
import { clockTimeIn, counted, duration } from "./wording.js";

const CUT_OFF = "The session cannot be reached, or you were signed out. This tab still holds your edits.";

export class Bar extends Widget {
  #session;
  #parts;

  constructor(session, actions) {
    super({ node: element("nav", { id: "podbay-bar", ariaLabel: "Podbay session" }) });
    const button = (className, title, onclick) => element("button", { className, title, onclick });
    this.#session = session;
    this.#parts = {
      workspace: element("a", { target: "_blank", title: "Open this workspace in Podbay's console" }),
      machine: button("podbay-Bar-machine", "Show who holds each IPU", actions.toggleIpus),
      warnings: button("podbay-mod-warning", "Read the warnings", actions.showWarnings),
      queue: element("span", { role: "status" }),
      turn: button("podbay-mod-accent", "Save, and restart the workspace with IPUs", actions.takeTurn),
      // Not a notification: Jupyter fetches the code for those when it first needs it.
      cutOff: element("span", { role: "alert", className: "podbay-mod-error", title: CUT_OFF }),
      countdown: element("span", { role: "timer" }),
      extend: button("podbay-mod-outlined", "Ask for more time", actions.extend),
    };
    for (const part of Object.values(this.#parts)) {
      part.hidden = true;
      this.node.append(part);
    }
    session.watch(() => this.#draw());
  }

  #draw() {
    const { status, record, hasEnded, secondsLeft, consoleUrl } = this.#session;
    const { workspace, machine, warnings, queue, turn, cutOff, countdown, extend } = this.#parts;
    const running = !hasEnded && !status.stopping;
    const queued = running && record?.queued;
    const warningCount = currentWarnings(status).length;

    workspace.href = consoleUrl;
    showText(workspace, record && `Podbay: ${record.workspace.name}`);
    showText(machine, running && record && machineName(record.session));
    showText(warnings, running && warningCount && counted(warningCount, "warning"));
    showText(queue, queued && !queued.turn_offered && placeInQueue(queued));
    queue.title = queued?.message ?? "";
    showText(turn, queued?.turn_offered && `Switch to ${queued.machine_type}`);
    showText(cutOff, this.#session.isCutOff && "Reconnecting…");
    showText(extend, running && "Extend");

    const timed = running && Number.isFinite(secondsLeft);
    if (running) showText(countdown, timed && `${duration(secondsLeft)} left`);
    else showText(countdown, hasEnded ? "Ended" : "Saving and stopping…");
    countdown.title = timed ? `The session stops at ${clockTimeIn(secondsLeft)}` : "";
    countdown.className = timed && urgency(secondsLeft) ? `podbay-mod-${urgency(secondsLeft).type}` : "";
  }
}

function machineName({ machine_type: name, ipu_count: ipus, simulated }) {
  if (!ipus) return "No IPUs";
  return simulated ? `${name} (simulated)` : name;
}
