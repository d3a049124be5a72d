// The form that looks up one key, or resets it. What it has found is kept up to date.

const LOOK_AGAIN_MS = 2000;

function standingInWords(plan) {
  if (plan.quotas.length === 0) return ["No limit applies."];
  if (plan.is_locked_out) {
    return [`Locked out. It may try again in ${roughly(Math.max(...plan.quotas.map((its) => its.more_in_seconds)))}.`];
  }
  return plan.quotas.map((quota) => {
    const more = plan.has_spent && quota.more_in_seconds > 0 ? `, more in ${roughly(quota.more_in_seconds)}` : "";
    return `${exactly(quota.remaining)} left of ${quotaInWords(quota)}${more}.`;
  });
}

function foundInWords({ key, is_known: isKnown, override, plans }) {
  if (!isKnown) return [`No such key: “${key}”. It has spent nothing lately, so it would have its whole quota.`];
  const heading = `“${key}”`;
  if (override) {
    const about = `Override${override.key === key ? "" : ` for ${override.key}`}: ${overrideInWords(override)}.`;
    const plan = plans.find((plan) => plan.has_spent) ?? plans[0];
    return [heading, about, ...(override.quotas?.length ? standingInWords(plan) : [])];
  }
  // Each request names its plan, so the server knows a key's plan only by where it has spent.
  const spent = plans.filter((plan) => plan.has_spent);
  const named = (plan) => standingInWords(plan).map((line) => (plans.length > 1 ? `Plan ${plan.name}: ${line}` : line));
  return [heading, ...(spent.length > 0 ? spent : plans).flatMap(named)];
}

function lookUpView(api) {
  const key = withAttributes(textInput("Key to look up or reset"), { placeholder: "A key", required: "" });
  const [message, found] = [new Message(), el("p.found")];
  // What was last looked up. An answer to an earlier question is dropped.
  let asked = null;

  async function look(question) {
    question.nextAt = Infinity;
    const lines = await api.lookUp(question.which).then(foundInWords, (problem) => [problem.message]);
    question.nextAt = performance.now() + LOOK_AGAIN_MS;
    if (question !== asked) return;
    // A reset that found nothing is out of date once the key has spent something.
    if (message.node.textContent.startsWith("No such key") && !lines[0].startsWith("No such key")) message.clear();
    setText(found, lines.join("\n"));
  }

  function forget() {
    asked = null;
    message.clear();
    setText(found, "");
  }

  const reset = button("button", "Reset", async () => {
    if (!key.reportValidity()) return;
    await resetKey({ text: key.value }, api, message);
    if (asked) look((asked = { ...asked }));
  });
  const node = el("form.part", el("div.line", key, el("button", "Look up"), reset), message.node, found);
  reset.value = "reset";
  node.addEventListener("submit", async (event) => {
    event.preventDefault();
    forget();
    // A screen reader reads the first answer, but not each step of its countdown.
    found.ariaLive = "polite";
    await look((asked = { which: { text: key.value } }));
    found.scrollIntoView({ block: "nearest" });
  });
  node.addEventListener("input", forget);
  node.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    key.value = "";
    forget();
  });
  return {
    node: withAttributes(node, { "data-control": "reset_key" }),
    update() {
      if (!(asked?.nextAt <= performance.now())) return;
      found.ariaLive = "off";
      look(asked);
    },
  };
}
