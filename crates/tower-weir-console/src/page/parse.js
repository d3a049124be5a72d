// What an operator types, as numbers. Each error names what is wrong with the text.

const MAX_COUNT = 999_999_999_999_999;
const MAX_SECONDS = 100 * 365 * 86400;
// The page prints large numbers with these endings, so it takes them too.
const POWERS = { k: 3, m: 6, b: 9, t: 12 };
const UNITS = [
  [/^(ms|msecs?|milliseconds?)$/, "ms"],
  [/^(s|secs?|seconds?)$/, "s"],
  [/^(m|mins?|minutes?)$/, "min"],
  [/^(h|hrs?|hours?)$/, "h"],
  [/^(d|days?)$/, "d"],
];

function complain(text, cause) {
  throw new Error(`“${text.trim()}” ${cause}`);
}

// Lower case, and without the marks between thousands.
function plain(text) {
  const ungroup = (number) => number.replace(/\D/g, "");
  const typed = text.trim().toLowerCase().replace(/(?<![\d.,])[1-9]\d{0,2}([,_'’\s]\d{3})+(?!\d)/g, ungroup);
  if (typed === "") throw new Error("A field is empty. Fill it in, or press Escape to keep its value.");
  if (/^[-−]/.test(typed)) complain(text, "is below zero.");
  if (/\d,\d/.test(typed)) complain(text, "has a comma that does not mark thousands, as the one in 1,000 does.");
  return typed;
}

function parseCount(text) {
  const [, number, ending] = /^\+?(\d+\.?\d*|\.\d+)\s*([kmbt]?)$/.exec(plain(text)) ?? [];
  if (!number) complain(text, "is not a count. Write a whole number, such as 50 or 1,000.");
  if (!ending && /^[1-9]\d{0,2}\.\d{3}$/.test(number)) {
    complain(text, "could be a fraction or thousands. Write a whole number without the point.");
  }
  const count = Number(`${number}e${POWERS[ending] ?? 0}`);
  if (count > MAX_COUNT) complain(text, "is too large. Write at most 15 digits.");
  if (!Number.isInteger(count)) complain(text, "is not a whole number, and a count cannot have a fraction.");
  return count;
}

// One or more numbers with their units, as in "1 min 30 s".
function parseTime(text) {
  const [typed, part] = [plain(text), /(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*/g];
  if (/^[\d.]+$/.test(typed)) complain(text, `has no unit. Add ms, s, min, h or d, as in ${typed} s.`);
  if (typed.replace(part, "")) complain(text, "is not a time. Write it as 500 ms, 5 s, 1 min, 1 h or 1 d.");
  let seconds = 0;
  for (const [, number, word] of typed.matchAll(part)) {
    const [, unit] = UNITS.find(([spellings]) => spellings.test(word)) ?? [];
    if (!unit) complain(text, `has the unknown unit “${word}”. Use ms, s, min, h or d.`);
    seconds += Number(number) * SECONDS_IN[unit];
  }
  if (seconds > MAX_SECONDS) complain(text, "is too long. Give at most 100 years.");
  return seconds;
}

function parsePeriod(text) {
  return parseTime(text) || complain(text, "is zero, so the rate has no period. Give a time above zero, such as 1 s.");
}
