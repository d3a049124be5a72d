// Who is being refused, and which keys have overrides.

// A key that was refused this lately is being refused now.
const NOW_SECONDS = 2;

// Says beside the control what became of it, and tells whether the key was reset.
async function resetKey(which, api, message) {
  const answer = await message.attempt(() => api.change("reset_key", which));
  if (!answer) return false;
  const key = `“${answer.before}”`;
  if (answer.after === "reset") message.say(`${key} was reset at ${clockTime(answer.unix_seconds)}.`, "good");
  else if (answer.after === "no such key") message.say(`No such key: ${key}. Nothing was changed.`, "bad");
  else message.say(`${key} had spent nothing, so nothing was changed.`);
  return answer.after === "reset";
}

function refusedKey({ id, key, count, recent, seconds_ago: ago, in_shadow: inShadow }) {
  const verb = inShadow ? "would refuse" : "refused";
  const detail = ago < NOW_SECONDS ? `${verb} now · ${amount(recent)} in 10 s` : `${verb} ${roughly(ago)} ago`;
  return { id, name: key, count, weight: recent, detail, inShadow };
}

function refusedKeysView(layer, api) {
  const [canReset, message] = [layer.controls.includes("reset_key"), new Message()];
  const resetButton = ({ id, name }) =>
    withAttributes(button("button", "Reset", () => resetKey({ id }, api, message)), { "aria-label": `Reset ${name}` });
  const ranking = new Ranking("keys", canReset ? resetButton : undefined);
  let placed = [];
  return {
    node: el("div.part", ranking.node, message.node),
    update(latest) {
      // The keys keep their places while somebody aims at one, or a click could reset its neighbour.
      const fresh = (latest.refused_keys ?? []).map(refusedKey);
      if (!(canReset && ranking.list.node.matches(":hover, :has(:focus-visible)"))) placed = fresh;
      const gone = (old) => ({ ...old, weight: 0, detail: "no longer among the most refused" });
      const kept = placed.map((old) => fresh.find(({ id }) => id === old.id) ?? gone(old));
      const newcomers = fresh.filter((key) => !placed.some(({ id }) => id === key.id));
      const keys = [...kept, ...newcomers];
      const verbs = new Set(keys.map((key) => (key.inShadow ? "would refuse" : "refused")));
      ranking.update(`Keys that it ${[...verbs].sort().join(" or ")}`, keys);
    },
  };
}

function overridesView() {
  const ranking = new Ranking("overrides");
  withAttributes(ranking.list.node, { tabindex: 0, "aria-label": "Overrides" });
  return {
    node: ranking.node,
    update({ overrides = [], has_more_overrides: hasMore }) {
      const line = (its, place) => ({ id: `${place} ${its.key}`, name: its.key ?? "a key", detail: overrideInWords(its) });
      ranking.update(hasMore ? `The first ${overrides.length} overrides` : "Overrides", overrides.map(line));
    },
  };
}
