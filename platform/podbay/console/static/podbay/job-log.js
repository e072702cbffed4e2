// Streams a job's log into its page, and starts over if the connection is cut.

const log = document.getElementById("log");
const SHOWN_CHARACTERS = 200_000;
const RETRY_MS = 3000;

// As a terminal would show it: colours go, and a progress bar overwrites its line.
function asOnScreen(text) {
  const lines = text.replace(/\x1b\[[\d;?]*[A-Za-z]/g, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

function show(text) {
  const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
  log.textContent = asOnScreen(text);
  if (atEnd) log.scrollTop = log.scrollHeight;
}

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
