// A graph that has not run, beside what validation found in it.
"use strict";

class GraphPage {
  #top = h("div");
  #inspector = new Inspector();

  constructor(home) {
    this.home = home;
    this.graph = new Graph((visit, box) => go({ run: this.run.id, node: box.id }));
    const inspector = this.#inspector.element;
    this.element = h(
      "main.page.unrun",
      this.#top,
      h("div.across.panes", this.graph.element, divider(inspector, "width", -1), inspector),
    );
  }

  show([run], place) {
    const box = run.boxes.get(place.node);
    Object.assign(this, { run, box });
    document.title = `${run.name} · gap viz`;
    const errors = run.findings.filter((finding) => finding.severity === "error").length;
    const verdict = errors
      ? pill("error", "Not valid")
      : run.structure_only
        ? pill("warning", "Only its structure was checked")
        : pill("ok", "Valid");
    const tally = `${count(errors, "error")}, ${count(run.findings.length - errors, "warning")}`;
    const content = [
      h("h1", run.name),
      pill("pending", "Not run"),
      verdict,
      h("span.facts", h("span", tally), h("span", run.label)),
    ];
    fill(this.#top, topBar(this.home, content, box && button("All findings", null, this.keys.Escape)));
    this.graph.show(run, undefined, box);
    if (box) {
      const own = run.findings.filter((finding) => finding.nodes.includes(box.id));
      return this.#inspector.showBox(run, box, own.length > 0 && own.map((finding) => this.#finding(finding)));
    }
    return this.#inspector.showOther(run.version, [
      h("header.heading", h("div.line", h("h2", "Findings")), h("p.facts", tally)),
      section(
        "",
        run.findings.length
          ? paged(run.findings, (finding) => this.#finding(finding))
          : callout("ok", `Validation found nothing wrong${run.structure_only ? " in its structure" : ""}.`),
      ),
      run.structure_only &&
        section(
          "",
          h(
            "p.faint",
            "This graph is a copy in a trace, so its scripts were not imported and only its structure was checked.",
          ),
        ),
      run.needed_inputs.length > 0 &&
        section(
          "A run must supply",
          run.needed_inputs.map((name) => h("div", h("code", `in.${name}`))),
        ),
    ]);
  }

  #finding({ severity, code, path, message, fix, nodes: [node] }) {
    const where = node === undefined ? path : h("a", { href: linkTo({ run: this.run.id, node }) }, path);
    return callout(
      severity,
      message,
      fix && h("p.message", fix),
      h("p.faint", h("code", where), " ", h("span.tag", code)),
    );
  }

  #step(nodes, by) {
    const at = nodes.indexOf(this.box?.id);
    if (nodes.length)
      go({ run: this.run.id, node: nodes.at(at < 0 ? Math.min(by, 0) : (at + by) % nodes.length) }, true);
  }

  get keys() {
    const all = () => [...this.run.boxes.values()].filter((box) => box.type !== "terminal").map((box) => box.id);
    const faulty = () => [...new Set(this.run.findings.flatMap((finding) => finding.nodes))];
    const [next, previous] = [1, -1].map((by) => () => this.#step(all(), by));
    return {
      ...{ j: next, ArrowDown: next, k: previous, ArrowUp: previous },
      n: () => this.#step(faulty(), 1),
      p: () => this.#step(faulty(), -1),
      i: () => this.#inspector.element.focus(),
      Escape: () => go({ run: this.run.id }),
      o: () => this.graph.toggleAll(),
      f: () => this.graph.viewport.fit(),
    };
  }
}
