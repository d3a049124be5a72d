// The server gives totals. This turns them into rates, and remembers them for as long as the charts show.

const WINDOW_SECONDS = 120;
// The charts begin this wide and grow, so that a page that has just opened is not nearly empty.
const FIRST_WINDOW_SECONDS = 30;
// A reading that follows sooner, as after a change, would make a noisy rate.
const SHORTEST_STEP_SECONDS = 0.5;
// After a longer silence an average would hide what happened, so the charts show a gap.
const LONGEST_STEP_SECONDS = 10;
const COUNTERS = ["admitted", "refused", "would_refuse", "degraded"];

// The page's time counts from its first reading.
let firstReadingMs = null;
const pageSeconds = () => (performance.now() - (firstReadingMs ??= performance.now())) / 1000;
const windowAt = (at) => Math.min(Math.max(at, FIRST_WINDOW_SECONDS), WINDOW_SECONDS);

const timeOf = (made) => made.unix_seconds;

class LayerHistory {
  // Each has `at` in the page's time, the `layer` as it was read, and its `rates`, which are empty after a gap.
  samples = [];

  add(layer, status) {
    const last = this.samples.at(-1);
    const run = status.started_unix_seconds;
    const step = last?.run === run ? status.uptime_seconds - last.uptime : Infinity;
    if (step < SHORTEST_STEP_SECONDS) return;
    const follows = step <= LONGEST_STEP_SECONDS && COUNTERS.every((name) => layer[name] >= last.layer[name]);
    const rate = (name) => [name, (layer[name] - last.layer[name]) / step];
    const rates = Object.fromEntries(follows ? COUNTERS.map(rate) : []);
    const at = pageSeconds();
    const isOfLayer = (made) => [made, ...(made.effects ?? [])].some((its) => its.layer === layer.id);
    const changedAt = Math.max(0, ...[status.changes, status.program_changes].flat().filter(isOfLayer).map(timeOf));
    const wasChanged = follows && changedAt > last.changedAt;
    this.samples.push({ at, run, uptime: status.uptime_seconds, layer, rates, follows, changedAt, wasChanged });
    while (this.samples[0].at < at - WINDOW_SECONDS) this.samples.shift();
  }

  // The sample for a moment, or the latest for `null`.
  near(at) {
    return at === null ? this.samples.at(-1) : this.samples.find((sample) => Math.abs(sample.at - at) < 1);
  }
}
