// The line beside a control that says how its last use went.

class Message {
  node = withAttributes(el("p.message"), { role: "status" });

  say(text, tone = "plain") {
    setText(this.node, text);
    this.node.dataset.tone = tone;
    this.node.classList.toggle("error", tone === "bad");
    this.node.classList.remove("of-outage");
    if (text) this.node.scrollIntoView({ block: "nearest" });
  }

  clear() {
    this.say("");
  }

  // Gives what `action` gives. If that throws, it shows the error and gives `undefined`.
  async attempt(action) {
    this.clear();
    try {
      return await action();
    } catch (problem) {
      this.say(problem.message, "bad");
      this.node.classList.toggle("of-outage", Boolean(problem.isOutage));
    }
  }

  // Once the server answers again, the fields show whether a change was made.
  static forgetOutage() {
    for (const node of document.querySelectorAll(".of-outage")) setText(node, "");
  }
}
