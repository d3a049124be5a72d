// A chart of the last two minutes, under a legend that reads its latest values or those at the pointer.

const FARTHEST_LIMIT = 20;

// All charts share the pointer's place, from 0 at the left to 1 at the right, so one moment can be read across layers.
let pointerPlace = null;

function movePointer(place) {
  pointerPlace = place;
  document.dispatchEvent(new Event("redraw"));
}

// A picture 100 wide and 100 high, stretched over its box.
const canvas = (...paths) =>
  withAttributes(el("svg", ...paths), { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((step) => step * power >= value);
}

const polyline = (points) => points.map(([x, y]) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L");

// A series has a `name` for its style, a `label`, and `of`, which reads a sample. It is an area on top of the areas
// before it, unless it `overlaps` them or `isLine`. One that `isRare` is left out while it is all zeros.
class Chart {
  #top = el("span.axis.top");
  #start = el("span");
  #moment = el("span");
  #changes = el("path.changed");
  #pointer = el("path.pointer");

  constructor({ series, format, unit = "", floor }) {
    Object.assign(this, { format, unit, floor });
    this.series = series.map((one) => {
      const value = el("b");
      const label = el("span.label", el("i"), one.label);
      const entry = el(`div.entry.${one.name}`, label, el("span.value", value, el("small", unit)));
      return { ...one, value, entry, area: el(`path.area.${one.name}`), line: el(`path.line.${one.name}`) };
    });
    const paths = [...this.series.map((one) => one.area), ...this.series.map((one) => one.line).reverse()];
    const plot = el("div.plot", canvas(...paths, this.#changes, this.#pointer), this.#top);
    plot.addEventListener("pointermove", (event) => {
      const box = plot.getBoundingClientRect();
      movePointer((event.clientX - box.left) / box.width);
    });
    plot.addEventListener("pointerleave", () => movePointer(null));
    const times = el("div.axis.times", this.#start, this.#moment);
    this.node = el("div.chart", el("div.legend", ...this.series.map((one) => one.entry)), plot, times);
  }

  draw(history) {
    const { samples } = history;
    const now = samples.at(-1).at;
    const span = windowAt(now);
    const x = (sample) => 100 - ((now - sample.at) / span) * 100;
    const stacked = samples.map(() => 0);
    const traces = this.series.map((one) => {
      const values = samples.map((sample) => (sample.follows ? (one.of(sample) ?? NaN) : NaN));
      const points = values.map((value, index) => {
        const isStacked = !one.isLine && !one.overlaps;
        const low = isStacked ? stacked[index] : 0;
        if (isStacked) stacked[index] += value;
        return { x: x(samples[index]), low, high: low + value };
      });
      return { one, points, isUsed: values.some((value) => value > 0) };
    });
    const highs = traces.filter(({ one }) => !one.isLine).flatMap(({ points }) => points.map((point) => point.high));
    const highest = Math.max(this.floor, ...highs.filter(Number.isFinite));
    // A limit is given room only while it applies and is near, so a wild one never flattens the rest.
    const limits = this.series.filter((one) => one.isLine).map((one) => one.of(samples.at(-1)));
    const top = roundUp(Math.max(highest, ...limits.filter((limit) => limit <= highest * FARTHEST_LIMIT)) * 1.05);
    setText(this.#top, this.format(top) + this.unit);

    const age = pointerPlace === null ? null : (1 - pointerPlace) * span;
    const read = history.near(age === null ? null : now - age);
    for (const { one, points, isUsed } of traces) {
      one.entry.hidden = !one.label || (Boolean(one.isRare) && !isUsed);
      setText(one.value, this.format(read && one.of(read)));
      // An empty area on top of another would only paint over that one's edge.
      this.#trace(one, isUsed || one.isLine || one === this.series[0] ? points : [], top);
    }
    const upright = (at) => `M${at} 0V100`;
    this.#changes.setAttribute("d", samples.filter((sample) => sample.wasChanged).map(x).map(upright).join(""));
    this.#pointer.setAttribute("d", age === null ? "" : upright(pointerPlace * 100));
    setText(this.#start, `${period(Math.round(span))} ago`);
    setText(this.#moment, age === null ? "now" : `${Math.round(age)} s ago`);
  }

  #trace(series, points, top) {
    const runs = [[]];
    for (const point of points) point.high <= top ? runs.at(-1).push(point) : runs.push([]);
    const edge = (run, side) => run.map((point) => [point.x, 100 - (point[side] / top) * 100]);
    const path = (outline) => runs.filter((run) => run.length).map((run) => `M${polyline(outline(run))}`).join("");
    series.line.setAttribute("d", path((run) => edge(run, "high")));
    if (!series.isLine) series.area.setAttribute("d", path((run) => [...edge(run, "high"), ...edge(run, "low").reverse()]));
  }
}
