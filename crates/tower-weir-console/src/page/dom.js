// Making and updating elements. Data only ever becomes text, and the page's policy forbids the other ways.

const byId = (id) => document.getElementById(id);

// `shape` is a tag and its classes, as in "span.badge.good".
function el(shape, ...children) {
  const [tag, ...classes] = shape.split(".");
  const isDrawn = tag === "svg" || tag === "path";
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children);
  return node;
}

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// The second click of a double click is ignored: by then the button may mean something else, or be another one.
function button(shape, text, onClick) {
  const node = withAttributes(el(shape, text), { type: "button" });
  node.addEventListener("click", (event) => event.detail < 2 && onClick());
  return node;
}

// Text that has not changed is left alone, so that a selection lasts and a screen reader does not repeat it.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setBadge(node, [text, tone]) {
  setText(node, text);
  node.dataset.tone = tone;
}

// Keeps one view for each item, in the items' order. Views last, and with them the focus and what has been typed.
class ViewList {
  #views = new Map();

  constructor(node, keyOf, makeView) {
    Object.assign(this, { node, keyOf, makeView });
  }

  update(items) {
    const keys = new Set(items.map(this.keyOf));
    for (const [key, view] of this.#views) {
      if (keys.has(key)) continue;
      view.node.remove();
      this.#views.delete(key);
    }
    items.forEach((item, place) => {
      const key = this.keyOf(item);
      if (!this.#views.has(key)) this.#views.set(key, this.makeView(item));
      const view = this.#views.get(key);
      const occupant = this.node.children[place] ?? null;
      if (occupant !== view.node) this.node.insertBefore(view.node, occupant);
      view.update?.(item);
    });
  }
}
