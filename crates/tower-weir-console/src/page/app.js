// The token, the calls to the server, and the page as a whole.

const POLL_MS = 1000;
const PATIENCE_MS = 8000;
// The page may be at any path, with or without a closing slash.
const API = `${location.origin}${location.pathname.replace(/\/$/, "")}/api/v1`;

let token = storedToken();
let shown = null;
let lastHeard = null;
let histories = new Map();
let calls = 0;
let newestAnswered = 0;

// A browser may forbid storage. The token then lasts until the page is reloaded.
function storedToken() {
  try {
    return sessionStorage.getItem(API);
  } catch {
    return null;
  }
}

function setToken(text) {
  token = text;
  // Answers that are on their way were asked for with the old one.
  newestAnswered = calls;
  try {
    text ? sessionStorage.setItem(API, text) : sessionStorage.removeItem(API);
  } catch {}
}

async function call(path, body) {
  const headers = { ...(token && { authorization: `Bearer ${token}` }), ...(body && { "content-type": "application/json" }) };
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const response = await fetch(`${API}/${path}`, { ...request, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error(body ? "The server did not answer, so the change may not have been made." : "The server does not answer.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw Object.assign(new Error(answer?.detail ?? `The server answers with ${response.status}.`), { status: response.status });
}

async function change(layerId, control, body) {
  await call(`layers/${layerId}/${control}`, body);
  await refresh();
}

const stacks = new ViewList(byId("stacks"), (stack) => stack.name, (stack) => stackView(stack, change));
const changes = new ViewList(byId("changes"), (made) => `${made.number} ${made.unix_seconds}`, changeView);

function changeView(made) {
  const layer = shown.layers.find(({ id }) => id === made.layer);
  const where = el("span.where", el("b", layer ? nameOf(layer) : made.layer), layer ? ` in ${layer.stack}` : "");
  const what = el("span.what", el("bdi", made.before), " → ", el("b", made.after));
  return { node: el("li", el("time", clockTime(made.unix_seconds)), where, el("span.which", spaced(made.control)), what) };
}

function draw() {
  if (!shown) return;
  const rows = shown.layers.map((layer) => ({
    layer,
    history: histories.get(layer.id),
    isAmbiguous: !shown.read_only && layer.controls.length === 0,
  }));
  const names = new Set(shown.layers.map((layer) => layer.stack));
  stacks.update([...names].map((name) => ({ name, rows: rows.filter(({ layer }) => layer.stack === name) })));
  changes.update(shown.changes);
  byId("no-layers").hidden = rows.length > 0;
  byId("no-changes").hidden = shown.changes.length > 0;
  byId("changes").hidden = shown.changes.length === 0;
}

function setState(state, badge, outage = "") {
  document.body.dataset.state = state;
  setBadge(byId("link"), badge);
  setText(byId("outage"), outage);
  byId("outage").hidden = !outage;
  byId("unlock").hidden = state !== "locked";
  byId("board").hidden = !shown;
  byId("lock").hidden = !shown || shown.read_only;
  byId("read-only").hidden = !shown?.read_only;
}

function showStatus(status) {
  [shown, lastHeard] = [status, Date.now() / 1000];
  histories = new Map(status.layers.map(({ id }) => [id, histories.get(id) ?? new LayerHistory()]));
  for (const layer of status.layers) histories.get(layer.id).add(layer, status);
  setText(byId("title"), status.title);
  document.title = `${status.title} · console`;
  setState("live", ["Live", "good"]);
  draw();
}

function showOutage({ message }) {
  const age = shown ? ` The figures below are from ${clockTime(lastHeard)}.` : "";
  setState("away", ["Not connected", "bad"], `${message}${age} Trying again.`);
}

function lock(complaint) {
  setToken(null);
  [shown, histories] = [null, new Map()];
  stacks.update([]);
  changes.update([]);
  setState("locked", ["Locked", "plain"]);
  setText(byId("unlock-error"), complaint);
  byId("token").focus();
}

async function refresh() {
  const number = ++calls;
  const { status, problem } = await call("status").then((status) => ({ status }), (problem) => ({ problem }));
  if (number <= newestAnswered) return;
  newestAnswered = number;
  if (status) showStatus(status);
  else if (problem.status === 401) lock(token ? "The server does not take that token." : "");
  else showOutage(problem);
}

async function poll() {
  try {
    if (token || document.body.dataset.state !== "locked") await refresh();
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
byId("lock").addEventListener("click", () => lock(""));
document.addEventListener("redraw", draw);
poll();
