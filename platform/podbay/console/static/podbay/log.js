// Shows a command's output in the page's log.

export const log = document.getElementById("log");

// As a terminal would show it: colours go, and a progress bar overwrites its line.
function asOnScreen(text) {
  const lines = text.replace(/\x1b\[[\d;?]*[A-Za-z]/g, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

export function show(text) {
  const shown = asOnScreen(text);
  if (shown === log.textContent) return; // or a selection would be dropped
  const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
  log.textContent = shown;
  if (atEnd) log.scrollTop = log.scrollHeight;
}
