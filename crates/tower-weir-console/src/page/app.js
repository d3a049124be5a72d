// Reading the status, and the state of the page as a whole: locked, live or away.

const POLL_MS = 1000;
// A server that hangs must not look live for as long as a call may take.
const OVERDUE_MS = 2500;

let shown = null;
let lastHeard = null;
let histories = new Map();
let calls = 0;
let newestAnswered = 0;
let acceptedToken = token;

const stacks = new ViewList(byId("stacks"), (stack) => stack.name, (stack) => stackView(stack, refresh));

function draw() {
  const rows = (shown?.layers ?? []).map((layer) => ({ layer, history: histories.get(layer.id), status: shown }));
  const names = new Set(rows.map(({ layer }) => layer.stack));
  stacks.update([...names].map((name) => ({ name, rows: rows.filter(({ layer }) => layer.stack === name) })));
  byId("no-layers").hidden = rows.length > 0;
}

function showNotice(id, text) {
  setText(byId(id), text);
  byId(id).hidden = !text;
}

function policyErrorOf(status) {
  const complaint = ({ error, applied_unix_seconds: applied }) =>
    `The policy file was not applied. The old limits, from ${clockTime(applied)}, stay in force.\n${error}`;
  return (status?.policies ?? []).filter((policy) => policy.error).map(complaint).join("\n");
}

function setState(state, badge, outage = "") {
  document.body.dataset.state = state;
  setBadge(byId("link"), badge);
  showNotice("outage", outage);
  showNotice("policy-error", policyErrorOf(shown));
  showChanges(shown);
  byId("unlock").hidden = state !== "locked";
  byId("board").hidden = !shown;
  byId("lock").hidden = !shown || shown.read_only;
  byId("read-only").hidden = !shown?.read_only;
  draw();
}

function healthOf(status) {
  if (policyErrorOf(status)) return ["Policy not applied", "bad"];
  return status.layers.some(storeIsFailing) ? ["Store failing", "bad"] : ["Live", "good"];
}

function showStatus(status) {
  if (document.body.dataset.state === "away") Message.forgetOutage();
  // What was said beside the controls was about another process.
  if (shown && shown.started_unix_seconds !== status.started_unix_seconds) stacks.update([]);
  [shown, lastHeard, acceptedToken] = [status, Date.now() / 1000, token];
  remember("token", token);
  histories = new Map(status.layers.map(({ id }) => [id, histories.get(id) ?? new LayerHistory()]));
  for (const layer of status.layers) histories.get(layer.id).add(layer, status);
  setText(byId("title"), status.title);
  document.title = `${status.title} · console`;
  watchForRestart(status);
  setState("live", healthOf(status));
}

function showOutage(message) {
  const age = shown ? ` The figures below are from ${clockTime(lastHeard)}.` : "";
  setState("away", ["Not connected", "bad"], `${message}${age} Trying again.`);
}

function setToken(text) {
  token = text;
  // Answers that are on their way were asked for with the old one.
  newestAnswered = calls;
}

function lock(complaint) {
  setToken(null);
  remember("token", null);
  [shown, histories, acceptedToken] = [null, new Map(), null];
  setState("locked", ["Locked", "plain"]);
  setText(byId("unlock-error"), complaint);
  byId("token").focus();
}

function showRefusal() {
  if (!shown && (!token || token !== acceptedToken)) return lock(token ? "The server does not take that token." : "");
  noteNewToken();
  lock("The server has restarted with a new token. Enter that one.");
}

async function refresh() {
  const number = ++calls;
  const overdue = setTimeout(() => number > newestAnswered && showOutage("The server does not answer."), OVERDUE_MS);
  const { status, problem } = await call("status").then((status) => ({ status }), (problem) => ({ problem }));
  clearTimeout(overdue);
  if (number <= newestAnswered) return;
  newestAnswered = number;
  if (status) showStatus(status);
  else if (problem.status === 401) showRefusal();
  else showOutage(problem.message);
}

const isReading = () => token || document.body.dataset.state !== "locked";

async function poll() {
  try {
    if (isReading()) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = byId("token").value.trim();
  byId("token").value = "";
  // Anything else cannot go in a header.
  if (!/^[!-~]{1,512}$/.test(typed)) return lock("That is not a token: it has only visible ASCII characters.");
  setToken(typed);
  refresh();
});
byId("lock").addEventListener("click", () => {
  setRun(null);
  lock("");
});
document.addEventListener("redraw", draw);
addEventListener("resize", draw);
// A browser slows the timers of a hidden tab, so its figures can be a minute old.
document.addEventListener("visibilitychange", () => !document.hidden && isReading() && refresh());
poll();
