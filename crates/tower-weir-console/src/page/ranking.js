// A list of names with counts, each over a bar as long as its share.

// An item has an `id`, a `name`, and may have a `count`, a `detail` and `inShadow`. `extraOf` gives a line's button.
class Ranking {
  #heading = el("h4.label");

  constructor(name, extraOf = () => null) {
    this.list = new ViewList(el(`ul.ranking.${name}`), (item) => item.id, (item) => this.#line(item, extraOf(item)));
    this.node = el("div", this.#heading, this.list.node);
  }

  #line({ name }, extra) {
    const [count, detail] = [el("span.count"), el("span.detail")];
    const node = el("li", el("bdi.name", name), count, extra ?? "", detail);
    return {
      node,
      update(item) {
        setText(count, item.count === undefined ? "" : amount(item.count));
        setText(detail, item.detail ?? "");
        node.classList.toggle("in-shadow", Boolean(item.inShadow));
        node.style.setProperty("--share", `${item.share * 100}%`);
      },
    };
  }

  update(heading, items) {
    const most = Math.max(...items.map((item) => item.weight ?? item.count ?? 0));
    setText(this.#heading, heading);
    this.list.update(items.map((item) => ({ ...item, share: (item.weight ?? item.count) / most || 0 })));
    this.node.hidden = items.length === 0;
  }
}
