// What is known of a layer beside its traffic: its purpose, its own figures, its pressure, its throttle and its store.

const PURPOSES = {
  inbound: "takes context from trusted callers",
  degrade: "steps aside under pressure",
  priority_shed: "lowest priority goes first",
  circuit_breaker: "spares a failing backend",
  outbound: "holds back what the server would refuse",
  waiting_room: "first come, first served",
};
const PRESSURES = { cpu: "CPU", memory: "memory", runtime_lag: "the runtime's lag", connections: "open connections" };

const hasKeys = (layer) => layer.kind === "rate_limit" && layer.keys > 1;

function subtitleOf(layer) {
  return [
    !defaultNameOf(layer) && spaced(kindOf(layer)),
    PURPOSES[kindOf(layer)],
    [...new Set(layer.quotas?.map((quota) => spaced(quota.algorithm)))].join(", "),
    layer.lockout_seconds && `locks out for ${period(layer.lockout_seconds)}`,
    layer.has_store && "shared by the fleet",
    hasKeys(layer) && `key table ${percent(layer.pressure)} full`,
  ].filter(Boolean).join(" · ");
}

function pressureFact({ pressure_from: parts = [], stack }, status) {
  const sourceOf = (part) => {
    const giver = status.layers.find(({ id }) => id === part.layer);
    if (giver) return giver.stack === stack ? nameOf(giver) : placeOf(giver.id, status);
    return PRESSURES[part.name] ?? part.name ?? "a source that is not shown here";
  };
  const named = parts.toSorted((a, b) => b.level - a.level).map((part) => `${sourceOf(part)} (${percent(part.level)})`);
  return named.length > 0 && `Pressure from ${inWords(named)}.`;
}

// A cut-off counts priorities from the lowest, and its fraction is a share of the next.
function throttleFact({ kind, enforcement, cutoff, endpoints, throttled_endpoints: throttled }) {
  if (kind !== "outbound" || enforcement === "off") return false;
  if (throttled === 0) return `Holding nothing back from ${plural(endpoints, "endpoint")} in use.`;
  const whole = Math.floor(cutoff);
  const part = cutoff > whole ? [`${percent(cutoff - whole)} of ${PRIORITIES[whole]}`] : [];
  const held = whole >= PRIORITIES.length ? "every call" : `${inWords([...PRIORITIES.slice(0, whole), ...part])} priority`;
  const verb = enforcement === "shadow" ? "Would throttle" : "Throttling";
  return `${verb} ${exactly(throttled)} of ${plural(endpoints, "endpoint")}. At most it holds back ${held}.`;
}

function storeFact({ store_is_failing: isFailing, store_failures: failures, decided_without_store: alone }) {
  if (!failures) return false;
  const state = isFailing ? "The last call to its store failed." : "Its store answers again.";
  return `${state} So far: ${plural(failures, "failed call")}, and ${plural(alone ?? 0, "request")} decided without it.`;
}

function figureView({ name, label }) {
  const value = el("dd");
  return {
    node: withAttributes(el("div", el("dt.label", label), value), { "data-figure": name }),
    update: (figure) => setText(value, exactly(figure.value)),
  };
}

function factsView() {
  const [subtitle, notes] = [el("p.subtitle"), el("p.notes")];
  const figures = new ViewList(el("dl.figures"), (figure) => `${figure.name} ${figure.label}`, figureView);
  return {
    node: el("div.facts", subtitle, figures.node, notes),
    update(layer, status) {
      setText(subtitle, subtitleOf(layer));
      figures.update((layer.figures ?? []).filter((figure) => !figure.is_flag));
      setText(notes, [throttleFact(layer), storeFact(layer), pressureFact(layer, status)].filter(Boolean).join("\n"));
    },
  };
}
