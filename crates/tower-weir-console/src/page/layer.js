// One layer's row: its state and controls, its traffic, its load against its limit, and its refusals.

const CIRCUIT_BADGES = {
  closed: ["Closed", "good"],
  half_open: ["Half-open", "warn"],
  open: ["Open", "bad"],
  forced_open: ["Forced open", "bad"],
  forced_closed: ["Forced closed", "warn"],
};

function badgeOf(layer, rates) {
  if (layer.enforcement === "off") return ["Off", "plain"];
  if (layer.enforcement === "shadow") return ["Shadow", "shadow"];
  if (layer.store_is_failing) return ["Store failing", "bad"];
  if (layer.kind === "circuit_breaker") return CIRCUIT_BADGES[layer.circuit] ?? [spaced(layer.circuit), "plain"];
  if (layer.switch === "off") return ["Switched off", "bad"];
  if (layer.is_degraded) return ["Stepped aside", "warn"];
  if (rates.degraded > 0) return ["Covering", "warn"];
  if (rates.refused > 0) return [layer.kind === "priority_shed" ? "Shedding" : "Refusing", "warn"];
  if (layer.waiting > 0) return ["Queueing", "busy"];
  return [layer.kind === "degrade" ? "Feature on" : "Clear", "good"];
}

const PURPOSES = {
  inbound: "takes context from trusted callers",
  degrade: "steps aside under pressure",
  priority_shed: "lowest priority goes first",
  circuit_breaker: "spares a failing backend",
  outbound: "holds back what the server would refuse",
};

const hasKeys = (layer) => layer.kind === "rate_limit" && layer.keys > 1;

function subtitleOf(layer) {
  const kind = !defaultNameOf(layer) && spaced(layer.kind);
  const algorithms = [...new Set(layer.quotas?.map((quota) => spaced(quota.algorithm)))].join(", ");
  const wait = layer.capacity > 0 ? `waits up to ${period(layer.max_wait_seconds)}` : layer.capacity === 0 && "no queue";
  const table = hasKeys(layer) && `key table ${percent(layer.pressure)} full`;
  return [kind, PURPOSES[layer.kind], algorithms, wait, table].filter(Boolean).join(" · ");
}

const bound = (label, of) => ({ name: "bound", label, of, isLine: true });

function trafficChart(kind) {
  const rate = (name) => (sample) => sample.rates[name];
  const series = [
    { name: "admitted", label: "Admitted", of: rate("admitted") },
    { name: "refused", label: "Refused", of: rate("refused") },
    // These may have been admitted too, so they are not stacked on top.
    { name: "degraded", label: "Degraded", of: rate("degraded"), isRare: kind !== "degrade", overlaps: true },
    { name: "would-refuse", label: "Would refuse", of: rate("would_refuse"), isRare: true, overlaps: true },
  ];
  if (kind === "leaky_queue") series.push(bound("Rate", ({ layer }) => layer.rate.count / layer.rate.period_seconds));
  return new Chart({ series, format: amount, unit: "/s", floor: 9 });
}

function loadChart(kind, isKeyed) {
  const field = (name) => (sample) => sample.layer[name];
  const counted = {
    concurrency_limit: [
      { name: "load", label: "In flight", of: field("in_flight") },
      { name: "waiting", label: "Waiting", of: field("waiting"), isRare: true },
      bound("Limit", field("limit")),
    ],
    leaky_queue: [{ name: "load", label: "Waiting", of: field("waiting") }, bound("Capacity", field("capacity"))],
    rate_limit: isKeyed && [{ name: "load", label: "Keys tracked", of: field("keys") }],
  }[kind];
  if (counted) return new Chart({ series: counted, format: amount, floor: 4 });
  const label = kind === "circuit_breaker" ? "Towards opening" : "Pressure";
  const series = [{ name: "load", label, of: field("pressure") }, bound("", () => 1)];
  return new Chart({ series, format: percent, floor: 1.2 });
}

// A reload that changes any of this gets the layer a new row, because its controls have other fields.
const shapeOf = (layer) =>
  JSON.stringify([layer.id, layer.controls, layer.quotas?.map((quota) => [quota.algorithm, quota.burst === null])]);

function layerView({ layer: first, isAmbiguous }, change) {
  const [badge, subtitle] = [el("span.badge"), el("p.subtitle")];
  const error = withAttributes(el("p.error"), { role: "alert" });
  const send = async (control, makeBody) => {
    try {
      setText(error, "");
      await change(first.id, control, makeBody());
      return true;
    } catch (problem) {
      setText(error, problem.message);
      return false;
    }
  };
  const controls = controlsOf(first, send);
  const fieldset = el("fieldset", ...controls.map((control) => control.node));
  fieldset.addEventListener("input", () => setText(error, ""));
  fieldset.disabled = first.controls.length === 0;
  if (isAmbiguous) setText(error, "Another layer here has the same name. Name them apart to change either.");
  const [traffic, refusals] = [trafficChart(first.kind), refusalsView(first, send)];
  let [load, isKeyed] = [loadChart(first.kind, false), false];
  const about = el("div.about", el("div.heading", el("h3", nameOf(first)), badge), subtitle, fieldset, error);
  const node = el("article.layer", about, traffic.node, load.node, refusals.node);
  return {
    node: withAttributes(node, { "data-layer": first.id, "aria-label": first.name }),
    update({ layer, history }) {
      // With keys, a rate limit's pressure is only how full its table is, and their number says more.
      if (!isKeyed && hasKeys(layer)) {
        const old = load;
        [load, isKeyed] = [loadChart(layer.kind, true), true];
        old.node.replaceWith(load.node);
      }
      setBadge(badge, badgeOf(layer, history.near(null).rates));
      setText(subtitle, subtitleOf(layer));
      for (const part of [...controls, refusals]) part.update(layer);
      for (const chart of [traffic, load]) chart.draw(history);
    },
  };
}
