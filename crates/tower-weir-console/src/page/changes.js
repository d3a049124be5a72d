// The list of recent changes: from the console, from a policy's reloads, and from the program's own code.

const isAboutLayer = ({ control }) => control === "layer";
const settingOf = ({ control, plan }) => (plan ? `${spaced(control)} of plan ${plan}` : spaced(control));

function differenceInWords(made, status) {
  const what = isAboutLayer(made) ? comingOf(made) : `${settingOf(made)} ${made.before} → ${made.after}`;
  return `${placeOf(made.layer, status)}: ${what}`;
}

const comingOf = ({ after }) => (after === "none" ? "removed" : "added");

function effectsOf({ effects, effects_left_out: leftOut }, status) {
  const line = (effect) => differenceInWords(effect, status) + (effect.undoes ? ", which undid a change from here" : "");
  const lines = [...effects.map(line), ...(leftOut > 0 ? [`and ${exactly(leftOut)} more`] : [])];
  if (lines.length === 0) lines.push("None of the settings that can be changed here is different.");
  return el("ul.what", ...lines.map((text) => el("li", text)));
}

function changeView({ made, status }) {
  const mark = el("span.badge");
  const sides = isAboutLayer(made) ? [el("b", comingOf(made))] : [el("bdi", made.before), " → ", el("b", made.after)];
  const parts = made.effects
    ? [el("b.where", "Policy"), el("span.which", "reloaded"), effectsOf(made, status)]
    : [el("b.where", placeOf(made.layer, status)), el("span.which", settingOf(made)), el("span.what", ...sides)];
  const node = el("li", el("time", clockTime(made.unix_seconds)), ...parts, mark);
  return {
    node,
    update({ made }) {
      node.classList.toggle("undone", made.is_undone);
      mark.hidden = !made.is_undone && made.source !== "program";
      setBadge(mark, made.is_undone ? ["Undone", "warn"] : ["By the program", "plain"]);
    },
  };
}

const changes = new ViewList(byId("changes"), ({ made }) => `${made.source} ${made.number} ${made.unix_seconds}`, changeView);

// `null` empties the list.
function showChanges(status) {
  const all = status ? [...status.changes, ...status.program_changes] : [];
  changes.update(all.sort((a, b) => b.unix_seconds - a.unix_seconds).map((made) => ({ made, status })));
  byId("changes").hidden = all.length === 0;
  const since = status ? `since the server started at ${clockTime(status.started_unix_seconds)}` : "";
  const none = `Nothing has been changed ${since}. Changes from before that did not outlast the restart.`;
  setText(byId("since"), all.length > 0 ? `The latest changes ${since}.` : none);
}
