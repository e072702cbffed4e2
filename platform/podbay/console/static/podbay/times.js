// Counts time left down, and shows moments in the reader's own zone.

function duration(seconds) {
  const hours = Math.floor(seconds / 3600);
  const minutes = Math.floor(seconds / 60) % 60;
  const rest = seconds % 60;
  if (hours) return minutes ? `${hours} h ${minutes} min` : `${hours} h`;
  if (minutes) return rest && minutes < 5 ? `${minutes} min ${rest} s` : `${minutes} min`;
  return `${rest} s`;
}

const endings = new WeakMap();
const local = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

// The server needs it for the calendar, and for times that are typed.
const secure = location.protocol === "https:" ? "; secure" : "";
document.cookie = `podbay_zone=${local.resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax${secure}`;

function tick() {
  for (const time of document.querySelectorAll("time[data-left]")) {
    if (!endings.has(time)) endings.set(time, Date.now() + 1000 * time.dataset.left);
    time.textContent = duration(Math.max(0, Math.round((endings.get(time) - Date.now()) / 1000)));
  }
  for (const time of document.querySelectorAll("time[data-local]")) {
    time.textContent = local.format(new Date(time.dateTime));
    delete time.dataset.local;
  }
}

tick();
setInterval(tick, 1000);
document.addEventListener("htmx:afterSwap", tick);
