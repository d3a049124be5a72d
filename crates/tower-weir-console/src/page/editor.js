// A form of fields for one control. Enter applies the edits, and Escape drops them. A doubtful edit is asked about.

// `rows` holds a list of fields, words and elements for each line. `makeBody` throws if a field cannot be read.
function editor({ label, control, plan, rows, show, makeBody, api, message = new Message() }) {
  const fields = rows.flat().filter((part) => part instanceof Field);
  const lines = rows.map((row) => el("div.line", ...row.map((part) => part.node ?? el("span", part))));
  const actions = el("div.line", el("button.primary", "Apply"), button("button", "Cancel", revert));
  const question = withAttributes(el("p"), { role: "alert" });
  const answers = [button("button", "Cancel", revert), button("button.danger", "Apply anyway", () => apply(true))];
  const asking = el("div.asking", question, el("div.line", ...answers));
  const node = el("form.control", el("span.label", label), el("div.lines", ...lines, actions), asking, message.node);
  let isSending = false;

  function refresh() {
    for (const field of fields) field.node.classList.toggle("edited", field.isEdited);
    const isEdited = fields.some((field) => field.isEdited);
    asking.hidden = !isEdited || question.textContent === "";
    actions.hidden = !isEdited || !asking.hidden;
  }

  function ask(text) {
    // The buttons may be about to go, and the focus must not go with them.
    if ([actions, asking].some((part) => part.contains(document.activeElement))) {
      (fields.find((field) => field.isEdited) ?? fields[0]).node.focus();
    }
    setText(question, text);
    refresh();
  }

  function revert() {
    for (const field of fields) field.revert();
    message.clear();
    ask("");
  }

  async function apply(isConfirmed) {
    if (isSending || !fields.some((field) => field.isEdited)) return;
    const typed = () => JSON.stringify(fields.map((field) => field.node.value));
    const sent = typed();
    isSending = true;
    const made = await message.attempt(() => {
      const [body, doubts] = [{ plan, ...makeBody() }, fields.map((field) => field.doubt).filter(Boolean)];
      return doubts.length > 0 && !isConfirmed ? ask(`${doubts.join(" ")} Apply it?`) : api.change(control, body);
    });
    isSending = false;
    if (made && typed() === sent) revert();
  }

  Object.assign(node.dataset, { control }, plan && { plan });
  node.addEventListener("input", () => {
    message.clear();
    ask("");
  });
  node.addEventListener("keydown", (event) => event.key === "Escape" && revert());
  node.addEventListener("submit", (event) => {
    event.preventDefault();
    apply(false);
  });
  return {
    node,
    update(layer) {
      show(layer);
      refresh();
    },
  };
}
