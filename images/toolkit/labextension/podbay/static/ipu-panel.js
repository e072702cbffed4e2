// The side panel: each IPU's holder and estimated memory, with a button that frees it.

import { element, paragraphs, showText, tell } from "./elements.js";
import { Dialog, LabIcon, Poll, Widget, showDialog } from "./jupyter.js";
import { request } from "./requests.js";
import { size } from "./wording.js";

const POLL_MS = 2500;

const chipIcon = new LabIcon({
  name: "podbay:ipu",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="M5 5h14v14H5zm2 2v10h10V7zm2.5 2.5h5v5h-5z
      M8 2h2v3H8zm6 0h2v3h-2zM8 19h2v3H8zm6 0h2v3h-2zM2 8h3v2H2zm0 6h3v2H2zm17-6h3v2h-3zm0 6h3v2h-3z"/></svg>`,
});

export class IpuPanel extends Widget {
  #note = element("p", { className: "podbay-Ipus-note", role: "status" });
  #list = element("ul", {});
  #drawn = "";
  #poll;

  constructor() {
    super({ node: element("section", { id: "podbay-ipus", ariaLabel: "IPUs" }) });
    Object.assign(this.title, { icon: chipIcon, caption: "IPUs" });
    this.node.append(element("h2", {}, "IPUs"), this.#note, this.#list);
    this.#poll = new Poll({
      factory: () => this.#load(),
      frequency: { interval: POLL_MS, backoff: false },
      standby: () => !this.isVisible || "when-hidden",
    });
  }

  onAfterShow() {
    this.#load();
  }

  onCloseRequest() {
    this.hide(); // closing would take it out of the side bar for good
  }

  dispose() {
    this.#poll.dispose();
    super.dispose();
  }

  async #load() {
    try {
      this.#draw(await request("GET", "podbay/ipus"));
    } catch (error) {
      this.#draw({ ipus: [], problem: error.message });
    }
  }

  #draw(report) {
    if (JSON.stringify(report) === this.#drawn) return; // so that a button keeps the focus
    this.#drawn = JSON.stringify(report);
    showText(this.#note, note(report));
    this.#list.replaceChildren(...report.ipus.map((ipu) => this.#row(ipu)));
  }

  #row(ipu) {
    const name = element("strong", {}, `IPU ${ipu.id}`);
    if (!ipu.holder) return element("li", {}, name, element("span", { className: "podbay-mod-quiet" }, "Free"));
    const { used_bytes: value, total_bytes: max } = ipu;
    const free = { className: "podbay-mod-outlined", ariaLabel: `Free IPU ${ipu.id}` };
    return element(
      "li",
      {},
      name,
      element("button", { ...free, onclick: () => this.#free(ipu) }, "Free it"),
      element("p", {}, ipu.holder.place),
      element("p", { className: "podbay-mod-quiet" }, `${ipu.holder.model}, PID ${ipu.holder.pid}`),
      element("progress", { value, max, ariaLabel: `Estimated memory of IPU ${ipu.id}` }),
      element("p", { className: "podbay-mod-quiet" }, `About ${size(value)} of ${size(max)}`),
    );
  }

  async #free({ id, holder }) {
    const { button } = await showDialog({
      title: `Free IPU ${id}?`,
      body: paragraphs(
        `${holder.model} in ${holder.place} is detached from all the IPUs that it holds.`,
        "Its process keeps its variables, unless it does not answer within a few seconds and has to be ended.",
      ),
      buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: "Free it" })],
    });
    if (!button.accept) return;
    try {
      this.#draw(await request("POST", `podbay/ipus/${id}/free`));
    } catch (error) {
      await tell(`IPU ${id} was not freed`, error.message);
    }
  }
}

function note({ ipus, simulated, problem }) {
  if (problem) return problem;
  if (!ipus.length) return "This session has no IPUs. Start the workspace on an IPU machine type to get some.";
  return simulated && "These IPUs are simulated. Memory is an estimate, made when a model is compiled.";
}
