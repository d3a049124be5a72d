// Numbers, times and names, in words.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FINE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SECONDS_IN = { d: 86400, h: 3600, min: 60, s: 1, ms: 0.001 };

function amount(value) {
  if (!Number.isFinite(value)) return "–";
  if (value > 0 && value < 0.5) return "<1";
  return (value < 100000 ? WHOLE : COMPACT).format(value);
}

// For a number that is read closely, such as a place in line or a rate of 0.5.
const exactly = (value) => (Number.isFinite(value) ? (Math.abs(value) < 100 ? FINE : WHOLE).format(value) : "–");
const percent = (share) => (Number.isFinite(share) ? `${amount(share * 100)}%` : "–");
const plural = (count, noun) => `${exactly(count)} ${noun}${count === 1 ? "" : "s"}`;
const spaced = (word) => word.replaceAll("_", " ");
const inWords = (list) => new Intl.ListFormat("en-GB").format(list);
const kindOf = (layer) => layer.custom_kind?.replaceAll(" ", "_") ?? layer.kind;

// A layer that was given no name has that of its kind, or from a policy its stack, its kind and any key.
function defaultNameOf(layer) {
  const [name, kind] = [layer.name, kindOf(layer)];
  const stem = `${layer.stack}.${kind}`;
  if (name === kind || name === stem) return spaced(kind);
  return name.startsWith(`${stem}.`) ? `${spaced(kind)} by ${name.slice(stem.length + 1)}` : null;
}

const nameOf = (layer) => defaultNameOf(layer) ?? layer.name;

// A layer that a reload has removed is known only by its id.
function placeOf(id, status) {
  const layer = status.layers.find((layer) => layer.id === id);
  return layer ? `${nameOf(layer)} in ${layer.stack}` : id;
}

function clockTime(unixSeconds) {
  const date = new Date(unixSeconds * 1000);
  const time = date.toLocaleTimeString([], { hourCycle: "h23" });
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? time : `${date.toLocaleDateString([], { day: "numeric", month: "short" })} ${time}`;
}

// A setting, which reads back as the same time.
function period(seconds) {
  if (seconds === 0) return "0 s";
  const [unit, size] = Object.entries(SECONDS_IN).find(([, size]) => seconds % size === 0) ?? ["ms", SECONDS_IN.ms];
  return `${Number((seconds / size).toPrecision(12))} ${unit}`;
}

// A time that is passing.
function roughly(seconds) {
  const [unit, size] = Object.entries(SECONDS_IN).find(([, size]) => size >= 1 && seconds >= 2 * size) ?? ["s", 1];
  return `${WHOLE.format(Math.max(1, seconds / size))} ${unit}`;
}

function quotaInWords({ count, period_seconds: seconds, burst }) {
  return `${exactly(count)} in ${period(seconds)}${burst === null ? "" : ` with a burst of ${exactly(burst)}`}`;
}

const OVERRIDE_SOURCES = { local: "set on this process", shared: "set for the fleet", builder: "set in the settings" };

function overrideInWords({ quotas, source, expires_in_seconds: left }) {
  const effect = quotas === null ? "denied" : quotas.map(quotaInWords).join(", ") || "unlimited";
  return [effect, OVERRIDE_SOURCES[source], left !== null && `ends in ${roughly(left)}`].filter(Boolean).join(" · ");
}
