// A page loads its extensions once. When pip has installed another, it offers to load again.

import { Notice } from "./elements.js";
import { PageConfig } from "./jupyter.js";

export function offerNewExtensions(session, documents) {
  const loaded = JSON.parse(PageConfig.getOption("podbayExtensions") || "[]");
  const notice = new Notice();
  const reload = { label: "Save and reload", callback: () => documents.saveAll().then(() => location.reload()) };
  session.watch(() => {
    const added = session.status.extensions.filter((name) => !loaded.includes(name)).join(", ");
    notice.follow(added, () => ({
      message: `Reload the page to use ${added}. Kernels keep their variables.`,
      type: "info",
      actions: [reload],
    }));
  });
}
