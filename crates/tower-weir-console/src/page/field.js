// A setting's text field. It follows the server until somebody types in it.

// A change by this factor, or to this many, is more likely a slip than meant.
const SUSPECT_FACTOR = 1000;
const SUSPECT_COUNT = 1e9;

const textInput = (label) =>
  withAttributes(el("input"), { "aria-label": label, autocomplete: "off", autocapitalize: "off", spellcheck: false });

class Field {
  #text = "";
  served = null;

  // `write` gives a value's text in the field, and `tell` in a sentence. `atZero` says what a 0 would do.
  constructor(label, { parse, write = String, tell = write, atZero }) {
    Object.assign(this, { parse, write, tell, atZero, node: textInput(label) });
  }

  static count(label, atZero, parse = parseCount) {
    return new Field(label, { parse, tell: exactly, atZero });
  }

  static time(label, parse) {
    return new Field(label, { parse, write: period });
  }

  get isEdited() {
    return this.node.value !== this.#text;
  }

  // Only edits are sent, so a change never undoes another operator's change to a field beside it.
  get edit() {
    return this.isEdited ? this.parse(this.node.value) : undefined;
  }

  // Why the operator should be asked before the edit is applied, if so.
  get doubt() {
    const [before, after] = [this.served, this.edit];
    if (typeof after !== "number" || after === before) return null;
    if (after === 0) return this.atZero;
    const factor = before > 0 ? Math.max(after / before, before / after) : 1;
    if (factor < SUSPECT_FACTOR && (after < SUSPECT_COUNT || before >= SUSPECT_COUNT)) return null;
    const size = after > before ? "more" : "less";
    return `${this.tell(after)} is far ${size} than ${before === null ? "usual" : `the present ${this.tell(before)}`}.`;
  }

  show(value, text = this.write(value)) {
    const isEdited = this.isEdited;
    [this.served, this.#text] = [value, text];
    if (!isEdited) this.revert();
  }

  revert() {
    if (this.isEdited) this.node.value = this.#text;
  }
}
