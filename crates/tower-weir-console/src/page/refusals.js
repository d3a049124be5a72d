// Why a layer refuses, and whom.

// A line of a ranking, over a bar as long as its share.
function ranked(name, ...rest) {
  const count = el("span.count");
  const node = el("li", withAttributes(el("bdi.name", name), { title: name }), count, ...rest);
  return {
    node,
    update(item) {
      setText(count, amount(item.count));
      node.style.setProperty("--share", `${item.share * 100}%`);
    },
  };
}

function withShares(items) {
  const most = Math.max(...items.map((item) => item.count));
  return items.map((item) => ({ ...item, share: item.count / most }));
}

function keyResetForm(send) {
  const key = withAttributes(textInput("Key to reset"), { placeholder: "Another key", required: "" });
  const kind = withAttributes(el("select", el("option", "text"), el("option", "address")), { "aria-label": "Kind of key" });
  const form = withAttributes(el("form.line", key, kind, el("button", "Reset")), { "data-control": "reset_key" });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const sent = key.value;
    if ((await send("reset_key", () => ({ [kind.value]: sent }))) && key.value === sent) key.value = "";
  });
  return form;
}

function refusalsView(layer, send) {
  const canReset = layer.controls.includes("reset_key");
  const reasons = new ViewList(el("ul.ranking.reasons"), (item) => item.reason, (item) => ranked(spaced(item.reason)));
  const keys = new ViewList(el("ul.ranking.keys"), (item) => item.id, ({ id, key }) => {
    if (!canReset) return ranked(key);
    const reset = withAttributes(el("button", "Reset"), { type: "button", "aria-label": `Reset ${key}` });
    reset.addEventListener("click", () => send("reset_key", () => ({ id })));
    return ranked(key, reset);
  });
  const none = el("p.empty", "None");
  const keysPart = el("div", el("h4.label", "Most refused keys"), keys.node);
  const node = el("div.refusals", el("div", el("h4.label", "Refused so far"), reasons.node, none), keysPart);
  if (canReset) node.append(keyResetForm(send));

  let listed = [];
  return {
    node,
    update(latest) {
      const counts = Object.entries(latest.refused_by_reason).map(([reason, count]) => ({ reason, count }));
      reasons.update(withShares(counts.sort((a, b) => b.count - a.count)));
      none.hidden = counts.length > 0;

      // The keys keep their places while somebody aims at one, or a click could reset its neighbour.
      const fresh = latest.most_refused_keys ?? [];
      const isAimedAt = canReset && keys.node.matches(":hover, :has(:focus-visible)");
      listed = isAimedAt ? listed.map((old) => fresh.find((key) => key.id === old.id) ?? old) : fresh;
      keys.update(withShares(listed));
      keysPart.hidden = listed.length === 0;
    },
  };
}
