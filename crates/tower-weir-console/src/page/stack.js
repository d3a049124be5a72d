// One stack: its traffic as a stream that narrows at each layer, and then its layers' rows.

function flowOf({ layer, history }) {
  const { admitted, refused, degraded } = history.near(null).rates;
  // While a feature is on, its degraded replies cover for calls that it had admitted, and are not further requests.
  const spared = layer.is_degraded ? degraded : 0;
  return { id: layer.id, name: nameOf(layer), passed: admitted, refused, degraded: spared, arrived: admitted + refused + spared };
}

const depth = (share) => (98 - 96 * (share || 0)).toFixed(1);

// The stream's surface as it drops from one share to the next, over a step that starts at `left`.
function drop({ from, to }, left, width) {
  const x = (share) => (left + width * share).toFixed(2);
  return `H${x(0.08)}C${x(0.38)} ${depth(from)} ${x(0.32)} ${depth(to)} ${x(0.62)} ${depth(to)}H${x(1)}`;
}

// What a layer takes out of the stream carries straight on, and fades.
function stepView({ name }) {
  const [spill, loss] = [el("path.spill"), el("span.loss")];
  const node = el("li", canvas(spill), el("div.caption", el("span.name", name), loss));
  return {
    node,
    update(step) {
      const lost = step.refused + step.degraded;
      spill.setAttribute("d", `M0 ${depth(step.from)}${drop(step, 0, 100)}V${depth(step.from)}Z`);
      spill.classList.toggle("dry", !(lost > 0 && step.to < step.from));
      node.dataset.loss = step.degraded > step.refused ? "degraded" : "refused";
      setText(loss, lost > 0 ? `−${amount(lost)}/s` : "");
    },
  };
}

function streamView() {
  const [water, surface] = [el("path.water"), el("path.surface")];
  const list = new ViewList(el("ol"), (step) => step.id, stepView);
  return {
    node: el("div.stream", list.node, canvas(water, surface)),
    update(steps) {
      const width = 100 / steps.length;
      const outline = `M0 ${depth(steps[0].from)}${steps.map((step, place) => drop(step, place * width, width)).join("")}`;
      surface.setAttribute("d", outline);
      water.setAttribute("d", `${outline}V100H0Z`);
      list.update(steps);
    },
  };
}

function figure(label) {
  const value = el("b");
  return { value, node: el("div.figure", el("span.label", label), el("span.value", value, el("small", "/s"))) };
}

function stackView({ name }, change) {
  const [arriving, passing] = [figure("Arriving"), figure("Getting through")];
  const stream = streamView();
  const rows = new ViewList(el("div"), (row) => shapeOf(row.layer), (row) => layerView(row, change));
  const title = el("div.title", el("span.label", "Stack"), el("h2", name));
  return {
    node: el("section.panel.stack", el("header", title, arriving.node, stream.node, passing.node), rows.node),
    update(stack) {
      const flows = stack.rows.map(flowOf);
      const levels = [flows[0].arrived, ...flows.map((flow) => flow.passed)];
      const most = Math.max(...levels);
      setText(arriving.value, amount(levels[0]));
      setText(passing.value, amount(levels.at(-1)));
      stream.update(flows.map((flow, place) => ({ ...flow, from: levels[place] / most, to: flow.passed / most })));
      rows.update(stack.rows);
    },
  };
}
