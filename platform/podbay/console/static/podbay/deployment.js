// Keeps a deployment's log up to date.

import { log, show } from "./log.js";

const REFRESH_MS = 2000;

// The page that shows a new key answers a form. Reloading it must not send that again.
history.replaceState(null, "", document.getElementById("live").getAttribute("hx-get"));

async function refresh() {
  const response = await fetch(log.dataset.source, { redirect: "error" });
  if (response.ok) show(await response.text());
}

(function keepRefreshing() {
  const done = document.hidden ? Promise.resolve() : refresh().catch(() => {});
  done.then(() => setTimeout(keepRefreshing, REFRESH_MS));
})();
