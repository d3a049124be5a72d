// Numbers and times, to and from words.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SECONDS_IN = { d: 86400, h: 3600, min: 60, s: 1, ms: 0.001 };

function amount(value) {
  if (!Number.isFinite(value)) return "–";
  if (value > 0 && value < 0.5) return "<1";
  return (value < 100000 ? WHOLE : COMPACT).format(value);
}

const percent = (share) => (Number.isFinite(share) ? `${amount(share * 100)}%` : "–");
const spaced = (word) => word.replaceAll("_", " ");

// A layer that was given no name has that of its kind, or from a policy its stack, its kind and any key.
function defaultNameOf({ name, kind, stack }) {
  const stem = `${stack}.${kind}`;
  if (name === kind || name === stem) return spaced(kind);
  return name.startsWith(`${stem}.`) ? `${spaced(kind)} by ${name.slice(stem.length + 1)}` : null;
}

const nameOf = (layer) => defaultNameOf(layer) ?? layer.name;
const clockTime = (unixSeconds) => new Date(unixSeconds * 1000).toLocaleTimeString([], { hourCycle: "h23" });

function period(seconds) {
  const [unit, size] = Object.entries(SECONDS_IN).find(([, size]) => seconds % size === 0) ?? ["ms", SECONDS_IN.ms];
  return `${Number((seconds / size).toPrecision(12))} ${unit}`;
}

function parsePeriod(text) {
  const [, number, unit] = /^(\d+(?:\.\d+)?) *(ms|s|min|m|h|d)$/.exec(text.trim().toLowerCase()) ?? [];
  if (!unit) throw new Error(`“${text}” is not a time. Write it as 500 ms, 5 s, 1 min, 1 h or 1 d.`);
  return Number(number) * SECONDS_IN[unit === "m" ? "min" : unit];
}

function parseCount(text) {
  if (!/^\d{1,15}$/.test(text.trim())) throw new Error(`“${text}” is not a count. Write up to 15 digits.`);
  return Number(text);
}
