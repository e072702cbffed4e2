// Small pieces of interface. Strings become text nodes, so nothing that a person wrote is read as markup.

import { Dialog, Notification, Widget, showDialog } from "./jupyter.js";

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Shows the text, or hides the node if there is none. Unchanged text is left alone, for screen readers. */
export function showText(node, text) {
  node.hidden = !text;
  if (text && node.textContent !== text) node.textContent = text;
}

export function paragraphs(...parts) {
  const nodes = parts.filter(Boolean).map((part) => element("p", {}, part));
  return new Widget({ node: element("div", { className: "podbay-Prose" }, ...nodes) });
}

export function tell(title, ...parts) {
  return showDialog({ title, body: paragraphs(...parts), buttons: [Dialog.okButton({ label: "Close" })] });
}

/** One of Jupyter's notifications, kept up for as long as its cause lasts or until it is closed. */
export class Notice {
  #id = null;
  #cause = null;

  /** `describe` is called when the cause changes, and gives the message, its type and its actions. */
  follow(cause, describe) {
    if ((cause || null) === this.#cause) return;
    if (this.#id) Notification.dismiss(this.#id);
    this.#cause = cause || null;
    this.#id = null;
    if (!cause) return;
    const { message, type, actions } = describe();
    this.#id = Notification.emit(message, type, { autoClose: false, actions });
  }
}
