// Follows a workspace's session: its log, its steps, and the move into Jupyter when it is ready.

const live = document.getElementById("live");
const log = document.getElementById("log");
const title = document.title;
const CHANGING = ["queued", "starting", "stopping"];

let stream = null;
let opensByItself = new URLSearchParams(location.search).has("open");
let lastState = status().state;

function status() {
  return document.getElementById("status").dataset;
}

function showLog(text) {
  const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
  log.textContent = text;
  if (atEnd) log.scrollTop = log.scrollHeight;
}

// A browser has few connections to spend on one server, so only a visible, changing session gets a stream.
function follow({ state, events }) {
  const wanted = CHANGING.includes(state) && !document.hidden ? new URL(events, location).href : null;
  if (wanted === (stream?.url ?? null)) return;
  stream?.close();
  stream = wanted && new EventSource(wanted);
  let text = "";
  stream?.addEventListener("log", (event) => showLog((text += JSON.parse(event.data).text)));
  stream?.addEventListener("session", () => htmx.trigger(live, "changed"));
}

async function noteNewState(now) {
  document.getElementById("announcer").textContent = `The session is ${now.state}.`;
  htmx.trigger("#history", "changed");
  if (["starting", "failed"].includes(now.state)) document.getElementById("log-panel").open = true;
  if (!CHANGING.includes(now.state)) showLog(await (await fetch(now.log)).text());
}

function update() {
  const now = status();
  if (now.state && !log) return location.reload();
  document.title = "yourTurn" in now ? `● Your turn: ${title}` : title;
  // A tab that nobody is looking at must not take up a turn.
  if (opensByItself && now.open && !document.hidden) {
    opensByItself = false;
    history.replaceState(null, "", location.pathname);
    return location.assign(now.open);
  }
  if (now.state !== lastState) noteNewState(now);
  lastState = now.state;
  follow(now);
}

live.addEventListener("htmx:afterSwap", update);
document.addEventListener("visibilitychange", update);
if (log) log.scrollTop = log.scrollHeight;
update();
