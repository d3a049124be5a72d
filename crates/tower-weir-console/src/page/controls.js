// A layer's controls. Each is given `send(control, makeBody)`, which tells whether the change was made.

// Buttons rather than radios, so that moving through them with the keyboard changes nothing.
function choice(label, control, options, send, chosenOf = (layer) => layer[control]) {
  const buttons = Object.entries(options).map(([value, text]) => {
    const button = withAttributes(el("button", text), { type: "button", value });
    button.addEventListener("click", () => send(control, () => ({ [control]: value })));
    return button;
  });
  const group = withAttributes(el("div.choice", ...buttons), { role: "group", "aria-label": label });
  return {
    node: withAttributes(el("div.control", el("span.label", label), group), { "data-control": control }),
    update(layer) {
      for (const button of buttons) button.setAttribute("aria-pressed", button.value === chosenOf(layer));
    },
  };
}

const textInput = (label) =>
  withAttributes(el("input"), { "aria-label": label, autocomplete: "off", autocapitalize: "off", spellcheck: false });

// It follows the server until somebody types in it.
class Field {
  #served = "";

  constructor(label, parse) {
    this.parse = parse;
    this.node = textInput(label);
  }

  get isEdited() {
    return this.node.value !== this.#served;
  }

  // Only edits are sent, so a change never undoes another operator's change to a field beside it.
  get edit() {
    return this.isEdited ? this.parse(this.node.value) : undefined;
  }

  show(value) {
    const [text, isEdited] = [String(value), this.isEdited];
    this.#served = text;
    if (!isEdited) this.revert();
  }

  revert() {
    if (this.isEdited) this.node.value = this.#served;
  }
}

// `rows` holds a list of fields and words for each line. Enter applies the edits, and Escape drops them.
function editor({ label, control, rows, show, makeBody, send }) {
  const fields = rows.flat().filter((part) => part instanceof Field);
  const cancel = withAttributes(el("button", "Cancel"), { type: "button" });
  const actions = el("div.line", el("button.primary", "Apply"), cancel);
  const lines = rows.map((row) => el("div.line", ...row.map((part) => part.node ?? el("span", part))));
  const node = el("form.control", el("span.label", label), el("div.lines", ...lines, actions));
  const refresh = () => {
    for (const field of fields) field.node.classList.toggle("edited", field.isEdited);
    actions.hidden = !fields.some((field) => field.isEdited);
  };
  const revert = () => {
    if (actions.contains(document.activeElement)) fields[0].node.focus();
    for (const field of fields) field.revert();
    refresh();
  };
  node.dataset.control = control;
  node.addEventListener("input", refresh);
  node.addEventListener("keydown", (event) => event.key === "Escape" && revert());
  cancel.addEventListener("click", revert);
  node.addEventListener("submit", async (event) => {
    event.preventDefault();
    const typed = () => JSON.stringify(fields.map((field) => field.node.value));
    const sent = typed();
    if (!actions.hidden && (await send(control, makeBody)) && typed() === sent) revert();
  });
  return {
    node,
    update(layer) {
      show(layer);
      refresh();
    },
  };
}

function rateFields() {
  const [count, time] = [new Field("Count", parseCount), new Field("Period", parsePeriod)];
  count.node.inputMode = "numeric";
  return {
    row: [count, "in", time],
    edits: () => ({ count: count.edit, period_seconds: time.edit }),
    show(rate) {
      count.show(rate.count);
      time.show(period(rate.period_seconds));
    },
  };
}

function quotaEditor(layer, send) {
  const quotas = layer.quotas.map(({ algorithm, burst }) => ({
    algorithm,
    rate: rateFields(),
    burst: burst === null ? null : new Field("Burst", parseCount),
  }));
  return editor({
    label: quotas.length > 1 ? "Quotas" : "Quota",
    control: "quotas",
    rows: quotas.flatMap(({ rate, burst }) => (burst ? [rate.row, [burst, "at once"]] : [rate.row])),
    show: (latest) =>
      quotas.forEach(({ rate, burst }, place) => {
        rate.show(latest.quotas[place]);
        burst?.show(latest.quotas[place].burst);
      }),
    makeBody: () => ({
      quotas: quotas.map(({ algorithm, rate, burst }) => ({ algorithm, ...rate.edits(), burst: burst?.edit })),
    }),
    send,
  });
}

function rateEditor(send) {
  const rate = rateFields();
  const [show, makeBody] = [(layer) => rate.show(layer.rate), () => ({ rate: rate.edits() })];
  return editor({ label: "Rate", control: "rate", rows: [rate.row], show, makeBody, send });
}

function limitEditor(send) {
  const limit = new Field("Limit", (text) => (text.trim().toLowerCase() === "adaptive" ? "adaptive" : parseCount(text)));
  const adaptive = withAttributes(el("button.toggle", "Adaptive"), { type: "button" });
  let latest;
  // Leaving adaptive fixes the limit where it stands.
  adaptive.addEventListener("click", () => send("limit", () => ({ limit: latest.is_adaptive ? latest.limit : "adaptive" })));
  const show = (layer) => {
    latest = layer;
    limit.show(layer.is_adaptive ? "" : (layer.limit ?? ""));
    limit.node.placeholder = layer.limit ?? "none";
    adaptive.setAttribute("aria-pressed", layer.is_adaptive);
  };
  const makeBody = () => ({ limit: limit.edit });
  return editor({ label: "Limit", control: "limit", rows: [[limit, "or", { node: adaptive }]], show, makeBody, send });
}

function controlsOf(layer, send) {
  const mode = choice("Mode", "enforcement", { enforce: "Enforce", shadow: "Shadow", off: "Off" }, send);
  const forcing = (latest) => (latest.circuit.startsWith("forced") ? latest.circuit : null);
  const own = {
    degrade: () => choice("Feature", "switch", { auto: "Auto", on: "On", off: "Off" }, send),
    rate_limit: () => quotaEditor(layer, send),
    circuit_breaker: () =>
      choice("Force", "circuit", { forced_open: "Open", forced_closed: "Closed", reset: "Reset" }, send, forcing),
    leaky_queue: () => rateEditor(send),
    concurrency_limit: () => limitEditor(send),
  }[layer.kind];
  return own ? [mode, own()] : [mode];
}
