// Why a layer has refused, and what it would have refused in shadow.

const PRIORITIES = ["background", "low", "normal", "high", "critical"];
const ROOM_REASONS = { wait_too_long: "told to wait", switched_off: "told it is closed" };

function byPriority(counts, verb) {
  const shed = PRIORITIES.filter((priority) => counts?.[priority] > 0);
  return shed.map((priority) => ({ id: priority, name: `${verb}: ${priority} priority`, count: counts[priority] }));
}

function reasonsOf(layer) {
  const names = kindOf(layer) === "waiting_room" ? ROOM_REASONS : {};
  const shed = byPriority(layer.shed, "shed");
  const counts = Object.entries(layer.refused_by_reason).filter(([reason]) => reason !== "shed" || shed.length === 0);
  const others = counts.map(([reason, count]) => ({ id: reason, name: names[reason] ?? spaced(reason), count }));
  return [...shed, ...others].sort((a, b) => b.count - a.count);
}

function refusalsView() {
  const [reasons, inShadow] = [new Ranking("reasons"), new Ranking("would-refuse")];
  const none = el("p.empty", "Nothing refused so far");
  return {
    node: el("div.parts", reasons.node, none, inShadow.node),
    update(layer) {
      reasons.update("Refused so far", reasonsOf(layer));
      none.hidden = layer.refused > 0;
      const total = { id: "total", name: "would refuse, in all", count: layer.would_refuse };
      const hasAny = layer.would_refuse > 0 || layer.enforcement === "shadow";
      const lines = hasAny ? [total, ...byPriority(layer.would_shed, "would shed")] : [];
      inShadow.update("Let through in shadow", lines.map((line) => ({ ...line, inShadow: true })));
    },
  };
}
