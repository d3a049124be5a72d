// Tells when the server has restarted, and what that undid. The server cannot know, so this tab remembers.

const MAX_LOST = 50;

// When the server last seen had `started`, the changes that it `held`, and any `notice` that is still to be dismissed.
let run = recall("run");

function setRun(latest) {
  run = latest;
  remember("run", run);
  byId("restart").hidden = !run?.notice;
  const { opening = "", lost = [] } = run?.notice ?? {};
  const undid = lost.length > 0 ? "That undid these changes:" : "This page knew of no change for that to undo.";
  setText(byId("restart-text"), `${opening} Its counts began again. ${undid}`);
  lostChanges.update(lost.map((text, place) => ({ text, place })));
}

const lostChanges = new ViewList(byId("lost"), (its) => `${its.place} ${its.text}`, (its) => ({ node: el("li", its.text) }));

const noticeOfRestart = (opening) => ({ opening, lost: [...run.held, ...(run.notice?.lost ?? [])].slice(0, MAX_LOST) });

function watchForRestart(status) {
  const started = status.started_unix_seconds;
  const held = status.changes.filter((made) => made.holds).map((made) => differenceInWords(made, status));
  const hasRestarted = run && run.started !== started;
  const notice = hasRestarted ? noticeOfRestart(`The server restarted at ${clockTime(started)}.`) : run?.notice;
  setRun({ started, held, notice });
}

// A console's token never changes while it runs, so one that has stopped working shows a restart too.
function noteNewToken() {
  if (run) setRun({ started: run.started, held: [], notice: noticeOfRestart("The server has restarted.") });
}

byId("dismiss").addEventListener("click", () => setRun({ ...run, notice: null }));
