// What a tab says once its session has ended.

import { paragraphs } from "./elements.js";
import { Dialog, showDialog } from "./jupyter.js";

export async function explainEnd(session, documents, reason) {
  if (session.leaving) return;
  Dialog.flush(); // whatever failed in the last moments failed for this reason
  const { unsaved, copies } = documents;
  const { button } = await showDialog({
    title: "This session has ended",
    body: paragraphs(
      reason,
      copies.length && `Edits to files that had changed on disk were saved as ${copies.join(", ")}.`,
      unsaved.length
        ? `Your last edits to ${unsaved.join(", ")} were not saved. Stay here to copy them.`
        : "Everything open in this tab was saved.",
    ),
    buttons: [Dialog.cancelButton({ label: "Stay here" }), Dialog.okButton({ label: "Go to the workspace" })],
    // Somebody may still be typing, and Enter must not take them away from their edits.
    defaultButton: unsaved.length ? 0 : 1,
  });
  Dialog.flush(); // and so did whatever has queued behind this dialog
  if (button.accept) location.assign(session.consoleUrl);
}
