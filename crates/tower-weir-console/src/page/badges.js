// A layer's state in a word or two.

const CIRCUIT_BADGES = {
  closed: ["Closed", "good"],
  half_open: ["Half-open", "warn"],
  open: ["Open", "bad"],
  forced_open: ["Forced open", "bad"],
  forced_closed: ["Forced closed", "warn"],
};

const figureOf = (layer, name) => layer.figures?.find((figure) => figure.name === name)?.value;
const storeIsFailing = (layer) => Boolean(layer.store_is_failing || figureOf(layer, "store_failing"));

function activityOf(layer, rates) {
  if (layer.kind === "circuit_breaker") return CIRCUIT_BADGES[layer.circuit] ?? [spaced(layer.circuit), "plain"];
  if (layer.switch === "off") return ["Switched off", "bad"];
  if (layer.is_degraded) return ["Stepped aside", "warn"];
  if (rates.degraded > 0) return ["Covering", "warn"];
  if (layer.cutoff > 0) return ["Throttling", "warn"];
  if (kindOf(layer) === "waiting_room" && figureOf(layer, "waiting") > 0) return ["Queueing", "busy"];
  if (rates.refused > 0) return [layer.kind === "priority_shed" ? "Shedding" : "Refusing", "warn"];
  if (layer.waiting > 0) return ["Queueing", "busy"];
  return [layer.kind === "degrade" ? "Feature on" : "Clear", "good"];
}

// Each is a text and a tone.
function badgesOf(layer, rates) {
  const mode = { off: ["Off", "plain"], shadow: ["Shadow", "shadow"] }[layer.enforcement];
  const flags = (layer.figures ?? []).filter((figure) => figure.is_flag && figure.value);
  const troubles = flags.map((flag) => [flag.label, flag.name === "store_failing" ? "bad" : "warn"]);
  if (layer.store_is_failing) troubles.push(["Store failing", "bad"]);
  if (mode) return [mode, ...troubles];
  // Nothing counts a bare limiter's refusals, so nothing says that it is clear.
  return troubles.length > 0 || layer.kind === "rate_limiter" ? troubles : [activityOf(layer, rates)];
}

function badgesView() {
  const list = new ViewList(el("div.badges"), ({ place }) => place, () => {
    const node = el("span.badge");
    return { node, update: ({ badge }) => setBadge(node, badge) };
  });
  return {
    node: list.node,
    update: (layer, rates) => list.update(badgesOf(layer, rates).map((badge, place) => ({ badge, place }))),
  };
}
