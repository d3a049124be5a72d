// One stack: its traffic as a stream that narrows at each layer, and then its layers' rows.

const CAPTION_WIDTH = 110;

function flowOf({ layer, history }) {
  const { admitted, refused, degraded } = history.near(null).rates;
  // While a feature is on, its degraded replies cover for calls that it had admitted, and are not further requests.
  const spared = layer.is_degraded ? degraded : 0;
  const arrived = admitted + refused + spared;
  return { id: layer.id, name: nameOf(layer), passed: admitted, refused, degraded: spared, arrived };
}

const depth = (share) => (98 - 96 * (share || 0)).toFixed(1);

// The stream's surface as it drops from one share to the next, over a step that starts at `left`.
function drop({ from, to }, left, width) {
  const x = (share) => (left + width * share).toFixed(2);
  return `H${x(0.08)}C${x(0.38)} ${depth(from)} ${x(0.32)} ${depth(to)} ${x(0.62)} ${depth(to)}H${x(1)}`;
}

const lostAt = (step) => step.refused + step.degraded;
const lossAt = (step) => (step.degraded > step.refused ? "degraded" : "refused");

// What a layer takes out of the stream carries straight on, and fades.
function stepView() {
  const spill = el("path.spill");
  const node = el("li", canvas(spill));
  return {
    node,
    update(step) {
      spill.setAttribute("d", `M0 ${depth(step.from)}${drop(step, 0, 100)}V${depth(step.from)}Z`);
      spill.classList.toggle("dry", !(lostAt(step) > 0 && step.to < step.from));
      node.dataset.loss = lossAt(step);
    },
  };
}

function captionView({ name }) {
  const loss = el("span.loss");
  const node = el("li.caption", el("span.name", name), loss);
  return {
    node,
    update(step) {
      node.dataset.loss = lossAt(step);
      setText(loss, lostAt(step) > 0 ? `−${amount(lostAt(step))}/s` : "");
    },
  };
}

function streamView() {
  const [water, surface] = [el("path.water"), el("path.surface")];
  const list = new ViewList(withAttributes(el("ol.steps"), { "aria-hidden": true }), (step) => step.id, stepView);
  const captions = new ViewList(el("ol.captions"), (step) => step.id, captionView);
  const node = el("div.stream", list.node, canvas(water, surface), captions.node);
  return {
    node,
    update(steps) {
      // Where the names have no room under their steps, the steps are numbered and the names listed.
      node.classList.toggle("crowded", node.clientWidth < steps.length * CAPTION_WIDTH);
      const width = 100 / steps.length;
      const outline = `M0 ${depth(steps[0].from)}${steps.map((step, place) => drop(step, place * width, width)).join("")}`;
      surface.setAttribute("d", outline);
      water.setAttribute("d", `${outline}V100H0Z`);
      list.update(steps);
      captions.update(steps);
    },
  };
}

function figure(label) {
  const value = el("b");
  return { value, node: el("div.figure", el("span.label", label), el("span.value", value, el("small", "/s"))) };
}

function stackView({ name }, onChange) {
  const [arriving, passing] = [figure("Arriving"), figure("Getting through")];
  const stream = streamView();
  const rows = new ViewList(el("div"), (row) => shapeOf(row.layer), (row) => layerView(row, onChange));
  const title = el("div.title", el("span.label", "Stack"), el("h2", name));
  return {
    node: el("section.panel.stack", el("header", title, arriving.node, stream.node, passing.node), rows.node),
    update(stack) {
      rows.update(stack.rows);
      const flows = stack.rows.filter(({ layer }) => layer.kind !== "rate_limiter").map(flowOf);
      for (const part of [arriving, stream, passing]) part.node.hidden = flows.length === 0;
      if (flows.length === 0) return;
      const levels = [flows[0].arrived, ...flows.map((flow) => flow.passed)];
      const most = Math.max(...levels);
      setText(arriving.value, amount(levels[0]));
      setText(passing.value, amount(levels.at(-1)));
      stream.update(flows.map((flow, place) => ({ ...flow, from: levels[place] / most, to: flow.passed / most })));
    },
  };
}
