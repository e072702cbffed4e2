// Streams a job's log into its page, and starts over if the connection is cut.

import { log, show } from "./log.js";

const SHOWN_CHARACTERS = 200_000;
const RETRY_MS = 3000;

async function follow() {
  const response = await fetch(log.dataset.source, { redirect: "error" });
  if (!response.ok) throw new Error(`The log was answered with ${response.status}.`);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    show((text = (text + part.value).slice(-SHOWN_CHARACTERS)));
  }
}

(function keepFollowing() {
  follow().catch(() => setTimeout(keepFollowing, RETRY_MS));
})();
