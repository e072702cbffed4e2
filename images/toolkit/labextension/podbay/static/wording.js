// Amounts as people say them, in the console's style.

export function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours) return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
  if (!minutes) return `${Math.floor(seconds)} s`;
  const rest = Math.floor(seconds % 60);
  return minutes < 5 && rest ? `${minutes} min ${rest} s` : `${minutes} min`;
}

export function size(bytes) {
  const [unit, factor] = bytes >= 2 ** 30 ? ["GiB", 2 ** 30] : ["MiB", 2 ** 20];
  return `${Number((bytes / factor).toFixed(1))} ${unit}`;
}

export function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** The time on the person's own clock, with the day unless that is today. */
export function clockTime(date) {
  const weekday = date.toDateString() === new Date().toDateString() ? undefined : "short";
  return date.toLocaleString([], { weekday, hour: "numeric", minute: "2-digit" });
}

export function clockTimeIn(seconds) {
  return clockTime(new Date(Date.now() + seconds * 1000));
}
