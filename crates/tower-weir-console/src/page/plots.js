// Which series each kind of layer charts.

const bound = (label, of) => ({ name: "bound", label, of, isLine: true });
const reading = (name) => (sample) => sample.layer[name];

function trafficChart({ kind }) {
  if (kind === "rate_limiter") {
    const why = "Your code calls this limiter directly. Only a layer counts requests, so there is no chart of them.";
    return { node: el("p.empty", why), draw() {} };
  }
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

// What a layer's load is counted in, unless it has only a pressure.
function countedLoadOf(layer) {
  const load = (label, of) => ({ name: "load", label, of });
  const limit = bound("Limit", reading("limit"));
  const figure = layer.figures?.find((figure) => !figure.is_flag);
  if (figure) return [load(figure.label, (sample) => figureOf(sample.layer, figure.name))];
  if (layer.kind === "leaky_queue") return [load("Waiting", reading("waiting")), bound("Capacity", reading("capacity"))];
  // With keys, a rate limit's pressure is only how full its table is, and their number says more.
  if (layer.kind === "rate_limiter" || hasKeys(layer)) return [load("Keys tracked here", reading("keys"))];
  if (layer.kind !== "concurrency_limit") return null;
  if (layer.has_store) {
    const fleet = { name: "fleet", label: "In the fleet", of: reading("in_flight_in_fleet"), overlaps: true };
    return [load("In flight here", reading("in_flight")), fleet, limit];
  }
  const waiting = { name: "waiting", label: "Waiting", of: reading("waiting"), isRare: true };
  return [load("In flight", reading("in_flight")), waiting, limit];
}

function loadChart(layer) {
  const counted = countedLoadOf(layer);
  if (counted) return new Chart({ series: counted, format: amount, floor: 4 });
  const label = layer.kind === "circuit_breaker" ? "Towards opening" : "Pressure";
  const series = [{ name: "load", label, of: reading("pressure") }, bound("", () => 1)];
  return new Chart({ series, format: percent, floor: 1.2 });
}
