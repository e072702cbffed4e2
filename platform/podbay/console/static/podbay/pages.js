// Keeps forms and self-refreshing parts out of the reader's way.

document.querySelector("[aria-invalid=true]")?.focus();

// A refresh that changes nothing would still drop a text selection, or a click that is under way.
const shown = new WeakMap();
const PASSING = /name="csrfmiddlewaretoken" value="\w+"|data-left="\d+">[^<]*/g;

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (!detail.shouldSwap || detail.requestConfig.verb !== "get") return;
  const content = detail.serverResponse.replace(PASSING, "");
  detail.shouldSwap = shown.get(detail.target) !== content;
  shown.set(detail.target, content);
});

// A second click while the first is on its way would create a second workspace.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (Date.now() - (form.dataset.sentAt ?? 0) < 2000) event.preventDefault();
  else form.dataset.sentAt = Date.now();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("button[data-copy]")) return;
  const source = document.getElementById(target.dataset.copy);
  getSelection().selectAllChildren(source);
  if (!navigator.clipboard) return; // on plain HTTP, where the selection has to do
  await navigator.clipboard.writeText(source.textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 2000);
});
