// One layer's row: its state and controls, its traffic, its load against its limit, and its refusals.

function layerView({ layer: first, status }, onChange) {
  const api = layerApi(first.id, onChange);
  const [badges, facts, controls] = [badgesView(), factsView(), controlsOf(first, api)];
  const fieldset = el("fieldset", ...controls.map((control) => control.node));
  fieldset.disabled = first.controls.length === 0;
  const about = el("div.about", el("div.heading", el("h3", nameOf(first)), badges.node), facts.node, fieldset);
  if (fieldset.disabled && !status.read_only) {
    about.append(el("p.error", "Another layer here has the same name. Name them apart to change either."));
  }
  const lists = [
    first.kind !== "rate_limiter" && refusalsView(),
    refusedKeysView(first, api),
    first.controls.includes("reset_key") && lookUpView(api),
    overridesView(),
  ].filter(Boolean);
  const traffic = trafficChart(first);
  let [load, isCounted] = [loadChart(first), Boolean(countedLoadOf(first))];
  const node = el("article.layer", about, traffic.node, load.node, el("div.refusals", ...lists.map((list) => list.node)));
  return {
    node: withAttributes(node, { "data-layer": first.id, "aria-label": first.name }),
    update({ layer, history, status }) {
      if (!isCounted && countedLoadOf(layer)) {
        const old = load;
        [load, isCounted] = [loadChart(layer), true];
        old.node.replaceWith(load.node);
      }
      badges.update(layer, history.near(null).rates);
      facts.update(layer, status);
      for (const part of [...controls, ...lists]) part.update(layer);
      for (const chart of [traffic, load]) chart.draw(history);
    },
  };
}
