// Jupyter starts without an extension whose script was lost, and says so only in the console. One change of
// network is enough for that. This script is written into the page itself, so that it cannot be lost too.
(() => {
  const SETTLE_MS = 500; // for the network, which may still be changing
  let noticed = false;

  function explain(address) {
    const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
    const dialog = Object.assign(element("dialog"), { ariaLabel: "Part of this page did not load" });
    dialog.style.cssText = "max-width: 32em; border: 1px solid; font: 14px/1.5 system-ui; overflow-wrap: anywhere";
    const reload = Object.assign(element("button", "Reload"), { onclick: () => location.reload() });
    const close = Object.assign(element("button", "Close"), { onclick: () => dialog.remove() });
    dialog.append(
      element("strong", dialog.ariaLabel),
      element("p", "The countdown and saving before a stop may be missing. Check your connection, then reload."),
      element("p", `Not loaded: ${new URL(address).pathname}`),
      reload,
      " ",
      close,
    );
    document.body.append(dialog);
    dialog.showModal();
  }

  function lost(address) {
    if (noticed || document.getElementById("main")) return; // once Jupyter is up, there may be edits
    noticed = true;
    const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
    const timer = setTimeout(() => (reloaded ? explain(address) : location.reload()), SETTLE_MS);
    addEventListener("beforeunload", () => clearTimeout(timer)); // leaving a page drops its requests too
  }

  addEventListener("error", ({ target }) => target instanceof HTMLScriptElement && lost(target.src), true);
  addEventListener("podbay:script-lost", ({ detail }) => lost(detail));
})();
