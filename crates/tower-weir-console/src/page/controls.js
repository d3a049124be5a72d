// The controls that each kind of layer has.

// Buttons rather than radios, so that moving through them with the keyboard changes nothing.
function choice(label, control, options, api, chosenOf = (layer) => layer[control]) {
  const message = new Message();
  const buttons = Object.entries(options).map(([value, text]) => {
    const choose = () => message.attempt(() => api.change(control, { [control]: value }));
    return withAttributes(button("button", text, choose), { value });
  });
  const group = withAttributes(el("div.choice", ...buttons), { role: "group", "aria-label": label });
  group.addEventListener("keydown", (event) => event.key === "Escape" && message.clear());
  const node = el("div.control", el("span.label", label), group, message.node);
  return {
    node: withAttributes(node, { "data-control": control }),
    update(layer) {
      for (const button of buttons) button.setAttribute("aria-pressed", button.value === chosenOf(layer));
    },
  };
}

function rateFields() {
  const [count, time] = [Field.count("Count", "A count of 0 lets no request through."), Field.time("Period", parsePeriod)];
  return {
    row: [count, "in", time],
    edits: () => ({ count: count.edit, period_seconds: time.edit }),
    show(rate) {
      count.show(rate.count);
      time.show(rate.period_seconds);
    },
  };
}

// `plan` is a name, or `undefined` for the default plan.
function quotaEditor(layer, plan, api) {
  const quotasOf = (latest) => (latest.plans?.find(({ name }) => name === plan) ?? latest).quotas;
  const quotas = quotasOf(layer).map(({ algorithm, burst }) => ({
    algorithm,
    rate: rateFields(),
    burst: burst === null ? null : Field.count("Burst", "A burst of 0 lets nothing be saved up."),
  }));
  const rows = quotas.flatMap(({ rate, burst }) => (burst ? [rate.row, [burst, "at once"]] : [rate.row]));
  return editor({
    label: layer.plans ? `Plan ${plan ?? "default"}` : quotas.length > 1 ? "Quotas" : "Quota",
    control: "quotas",
    plan,
    rows: rows.length > 0 ? rows : [["unlimited"]],
    show: (latest) =>
      quotas.forEach(({ rate, burst }, place) => {
        rate.show(quotasOf(latest)[place]);
        burst?.show(quotasOf(latest)[place].burst);
      }),
    makeBody: () => ({
      quotas: quotas.map(({ algorithm, rate, burst }) => ({ algorithm, ...rate.edits(), burst: burst?.edit })),
    }),
    api,
  });
}

function rateEditor(api) {
  const rate = rateFields();
  const [show, makeBody] = [(layer) => rate.show(layer.rate), () => ({ rate: rate.edits() })];
  return editor({ label: "Rate", control: "rate", rows: [rate.row], show, makeBody, api });
}

function queueEditor(api) {
  const capacity = Field.count("Capacity", "With a capacity of 0 nobody waits, so more are refused.");
  const wait = Field.time("Longest wait", parseTime);
  const show = (layer) => {
    capacity.show(layer.capacity);
    wait.show(layer.max_wait_seconds);
  };
  const makeBody = () => {
    if ((capacity.edit ?? capacity.served) > 0 && (wait.edit ?? wait.served) === 0) {
      throw new Error("The longest wait is zero, so nobody could queue. Give a time above zero, or a capacity of 0.");
    }
    return { capacity: capacity.edit, max_wait_seconds: wait.edit };
  };
  return editor({ label: "Queue", control: "queue", rows: [[capacity, "for", wait]], show, makeBody, api });
}

function limitEditor(layer, api) {
  const parse = (text) => (text.trim().toLowerCase() === "adaptive" ? "adaptive" : parseCount(text));
  const [limit, message] = [Field.count("Limit", "A limit of 0 lets no request through.", parse), new Message()];
  // It does not toggle, or a second click would fix the limit at a number that nobody chose. Typing one does that.
  const adaptive = button("button.toggle", "Adaptive", () => {
    limit.revert();
    message.attempt(() => api.change("limit", { limit: "adaptive" }));
  });
  const show = (latest) => {
    limit.show(latest.limit, latest.is_adaptive ? "" : String(latest.limit ?? ""));
    limit.node.placeholder = latest.limit ?? "none";
    adaptive.setAttribute("aria-pressed", latest.is_adaptive);
  };
  const rows = [layer.has_store ? [limit, "in the fleet"] : [limit, "or", { node: adaptive }]];
  return editor({ label: "Limit", control: "limit", rows, show, makeBody: () => ({ limit: limit.edit }), api, message });
}

function perKeyEditor(plan, api) {
  const limit = Field.count("Limit for each key", "A limit of 0 lets no request through.");
  return editor({
    label: plan ? `Plan ${plan}` : "Per key",
    control: "limit_per_key",
    plan,
    rows: [[limit, "at once"]],
    show: (layer) => limit.show(plan ? layer.limit_per_key_by_plan[plan] : layer.limit_per_key),
    makeBody: () => ({ limit_per_key: limit.edit }),
    api,
  });
}

const planNamesOf = (layer) => layer.plans?.map(({ name }) => name) ?? Object.keys(layer.limit_per_key_by_plan ?? {});

function controlsOf(layer, api) {
  const plans = [undefined, ...planNamesOf(layer)];
  const quotas = () => plans.map((plan) => quotaEditor(layer, plan, api));
  if (layer.kind === "rate_limiter") return quotas();
  const forcing = (latest) => (latest.circuit.startsWith("forced") ? latest.circuit : null);
  const orders = { forced_open: "Open", forced_closed: "Closed", reset: "Reset" };
  const own = {
    degrade: () => [choice("Feature", "switch", { auto: "Auto", on: "On", off: "Off" }, api)],
    rate_limit: quotas,
    circuit_breaker: () => [choice("Force", "circuit", orders, api, forcing)],
    leaky_queue: () => [rateEditor(api), queueEditor(api)],
    concurrency_limit: () => [
      limitEditor(layer, api),
      ...(layer.has_store ? [] : [queueEditor(api)]),
      ...(layer.limit_per_key === null ? [] : plans.map((plan) => perKeyEditor(plan, api))),
    ],
  }[layer.kind];
  return [choice("Mode", "enforcement", { enforce: "Enforce", shadow: "Shadow", off: "Off" }, api), ...(own?.() ?? [])];
}

// A reload that changes any of this gets the layer a new row, because its controls have other fields.
function shapeOf(layer) {
  const shapes = (quotas) => quotas?.map((quota) => [quota.algorithm, quota.burst === null]);
  const quotas = [layer, ...(layer.plans ?? [])].map((plan) => shapes(plan.quotas));
  const options = [layer.has_store, layer.limit_per_key === null, layer.custom_kind];
  return JSON.stringify([layer.id, layer.controls, planNamesOf(layer), quotas, options]);
}
