// The graph, with each node's status and the route taken. An open subgraph shows one of its visits.
"use strict";

class Graph {
  /** What the user has opened or closed. Otherwise only what holds the selection is open. */
  #chosen = new Map();
  #layouts = new Map();
  #actions = new WeakMap();
  #highlighters = [];
  #remark = h("span.remark");

  /** `pick(visit, box)` is given a node's visit, or none if it has not run. */
  constructor(pick) {
    this.pick = pick;
    this.viewport = new Viewport("Graph", (event) => this.#act(event.target));
    this.viewport.element.addEventListener("keydown", (event) => {
      if (event.key === "Enter" || event.key === " ") this.#act(event.target);
    });
    const tools = h(
      "div.tools",
      (this.allButton = button("Open all", "Open or close every subgraph (o)", () => this.toggleAll())),
      button("−", "Zoom out", () => this.viewport.zoom(1 / 1.25)),
      button("+", "Zoom in", () => this.viewport.zoom(1.25)),
      button("Fit", "Show the whole graph (f)", () => this.viewport.fit()),
    );
    this.element = h("section.graph", this.viewport.element, h("div.bar", this.#remark, tools));
  }

  show(run, visit, box = visit?.box) {
    const moved = visit?.address !== this.visit?.address || box?.id !== this.box?.id || !this.run;
    if (run !== this.run) {
      const shape = JSON.stringify([...run.scopes.values()]);
      if (shape !== this.shape) this.#layouts.clear();
      this.shape = shape;
    }
    const around = visit?.site ? sitesOf(visit).map((site) => site.box) : box ? run.sitesAround(box) : [];
    /** The way down to the selection. A node's place is its way, since two nodes may run one subgraph. */
    const way = box ? [...around, box] : [];
    Object.assign(this, { run, visit, box, way });
    if (moved) around.forEach((_, depth) => this.#chosen.delete(keyOf(way.slice(0, depth + 1))));
    this.#draw(moved);
  }

  toggleAll() {
    const open = !this.#areAllOpen();
    for (const way of this.#sites(() => true)) this.#chosen.set(keyOf(way), open);
    this.#draw(true);
  }

  /** The ways to the nodes that can be opened, inside those that it `enters`. */
  #sites(enters, above = []) {
    const scope = above.length ? this.run.inside(above.at(-1)) : this.run.scopes.get("");
    const ways = scope.boxes.filter((box) => box.inner && !above.includes(box)).map((box) => [...above, box]);
    return ways.flatMap((way) => [way, ...(enters(way) ? this.#sites(enters, way) : [])]);
  }

  #openSites() {
    return this.#sites((way) => this.#isOpen(way)).filter((way) => this.#isOpen(way));
  }

  #areAllOpen() {
    return this.#sites((way) => this.#isOpen(way)).every((way) => this.#isOpen(way));
  }

  #leadsToSelection(way) {
    return way.every((box, depth) => box === this.way[depth]);
  }

  #isOpen(way) {
    return this.#chosen.get(keyOf(way)) ?? this.#leadsToSelection(way);
  }

  #act(target) {
    const element = target.closest("[role=button]");
    this.#actions.get(element)?.();
  }

  #control(element, key, action) {
    this.#actions.set(element, action);
    for (const [name, value] of Object.entries({ role: "button", tabindex: 0, "data-key": key }))
      element.setAttribute(name, value);
    return element;
  }

  #layout() {
    const open = this.#openSites().map(keyOf);
    const isLarge = [...this.run.scopes.values()].some((scope) => scope.boxes.length > MOST_BOXES);
    const mostVisits = [...this.run.byBox.values()].reduce((most, visits) => Math.max(most, visits.length), 99);
    const tallyPx = 12 + 7 * count(mostVisits).length;
    const place = (scope, above) => {
      const innerOf = (box) => open.includes(keyOf([...above, box])) && place(this.run.inside(box), [...above, box]);
      return layOut(scope, this.way.find((box) => scope.boxes.includes(box))?.name, innerOf, tallyPx);
    };
    const key = JSON.stringify([tallyPx, open, isLarge && keyOf(this.way)]);
    return keep(this.#layouts, key, () => place(this.run.scopes.get(""), []));
  }

  /** Most moves change only what is highlighted, which is much less work than drawing again. */
  #draw(reveal) {
    const layout = this.#layout();
    const opened = this.#openSites().map((way) => this.#likeliest(this.run.visitsOf(way.at(-1))));
    const content = [this.run, layout, ...opened];
    if (content.some((part, index) => part !== this.content?.[index])) this.#redraw(layout);
    Object.assign(this, { content, focus: undefined });
    for (const highlight of this.#highlighters) highlight();
    if (reveal) this.viewport.reveal(this.focus);
  }

  #redraw(layout) {
    this.#highlighters = [];
    fill(
      this.viewport.content,
      arrowHeads(),
      this.#scope(layout, (box) => this.run.visitsOf(box), { x: 0, y: 0 }, []),
    );
    this.viewport.size = layout;
    const isPartial = (each) => each && (each.isPartial || each.nodes.some((node) => isPartial(node.inner)));
    fill(
      this.#remark,
      isPartial(layout) && "The graph is large, so only the nodes near the selection are drawn.",
      !layout.nodes.length && "There are no nodes to draw.",
    );
    fill(this.allButton, this.#areAllOpen() ? "Close all" : "Open all").hidden = !this.#sites(() => false).length;
  }

  #scope(layout, visitsOf, origin, above) {
    // A layout outlives the summary that it was made from, whose boxes a live run renews.
    const boxes = new Map(this.run.scopes.get(layout.scope.name).boxes.map((box) => [box.name, box]));
    const edges = layout.edges.map((edge) => {
      const [source, target] = [edge.arrow.source, edge.arrow.target].map((name) => boxes.get(name));
      const passes = new Set(this.#passes(edge.arrow, source, target, visitsOf));
      const parts = arrowParts(edge, passes.size ? "taken" : "");
      this.#highlighters.push(() => {
        for (const part of parts)
          part.classList.toggle(
            "current",
            [this.visit, ...sitesOf(this.visit)].some((visit) => passes.has(visit)),
          );
      });
      return { parts, isTaken: passes.size > 0 };
    });
    edges.sort((a, b) => a.isTaken - b.isTaken);
    const nodes = layout.nodes.map((node) => this.#node(node, [...above, boxes.get(node.box.name)], visitsOf, origin));
    return [edges.map(({ parts }) => parts[0]), edges.map(({ parts }) => parts[1]), nodes];
  }

  /** The visits that left by an arrow. */
  #passes(arrow, source, target, visitsOf) {
    const [from, to] = [source, target].map((box) => (visitsOf(box).length ? visitsOf(box) : this.run.straysIn(box)));
    if (source.type === "terminal") return to.length ? [source] : [];
    if (!isEdge(arrow)) return from.filter((visit) => visit.children.some((child) => child.box === target));
    if (arrow.kind === "conditional") {
      return from.filter((visit) =>
        visit.target ? visit.target === arrow.target : arrow.labels.includes(visit.route),
      );
    }
    const wentOn = (visit) => WENT_ON.includes(visit.mark);
    return to.length || target.type === "terminal" ? from.filter(wentOn) : [];
  }

  /** Of a node's visits, the selection or the one around it; else the nearest in time, a troubled one first. */
  #likeliest(visits) {
    const own = [this.visit, ...sitesOf(this.visit)].find((each) => visits.includes(each));
    const troubled = visits.filter((visit) => isTrouble(visit.within ?? visit.mark));
    return (
      own ?? least(troubled.length ? troubled : visits, (visit) => Math.abs(visit.start - (this.visit?.start ?? 0)))
    );
  }

  #node({ x, y, width, height, inner }, way, visitsOf, origin) {
    const box = way.at(-1);
    const corner = { x: x - width / 2, y: y - height / 2 };
    const transform = `translate(${corner.x} ${corner.y})`;
    if (box.type === "terminal") {
      return svg(
        "g.terminal",
        { transform },
        svg("rect", { width, height, rx: 10 }),
        svg("text", { x: width / 2, y: 14 }, box.name),
      );
    }
    const visits = visitsOf(box);
    const shown = this.#likeliest(visits);
    const marked = [...(inner && shown ? [shown] : visits), ...this.run.straysIn(box)];
    const marks = marked.flatMap((visit) => [visit.mark, visit.within ?? "pending"]);
    const mark = this.run.findings ? findingMark(this.run, box) : gravest(marks);
    this.#highlighters.push(() => {
      const leadsThere = this.#leadsToSelection(way);
      face.classList.toggle("selected", leadsThere && box === this.box);
      if (leadsThere) this.focus = { x: origin.x + corner.x, y: origin.y + corner.y, width, height };
    });
    const canOpen = Boolean(box.inner);
    const subtitle =
      inner && visits.length > 1 ? `visit ${count(shown.ordinal)} of ${count(visits.length)}` : subtitleOf(box);
    const key = keyOf(way);
    const face = svg(
      "g.node",
      { class: `${MARKS[mark].tone} ${mark} ${inner ? "open" : ""}`, "aria-label": `${box.id}, ${MARKS[mark].word}` },
      svg("title", `${box.id}\n${box.type} ${box.detail}`),
      (canOpen || visits[0]?.parent?.box.type === "router") &&
        !inner &&
        svg("rect.behind", { x: 3, y: 3, width, height, rx: 7 }),
      svg("path.outline", { d: outlineOf(box, width, height) }),
      markIcon(mark, { x: 10, y: subtitle ? 11.5 : 5.5 }),
      svg(
        "text.title",
        { x: 32, y: subtitle ? 17 : 17.5 },
        titleOf(box),
        visits.length > 1 && !inner && svg("tspan.tally", ` ×${count(visits.length)}`),
      ),
      svg("text.subtitle", { x: 32, y: 30.5 }, subtitle),
      box.limits.length > 0 && svg("text.subtitle", { x: 32, y: 30.5 + LINE_PX }, limitsOf(box)),
    );
    const toggle = () => {
      this.#chosen.set(key, !inner);
      this.#draw(true);
    };
    const opener =
      canOpen &&
      svg(
        "g.opener",
        { transform: `translate(${width - 27} 9)`, "aria-label": `${inner ? "Close" : "Open"} ${box.name}` },
        svg("rect", { width: 20, height: 20, rx: 5 }),
        svg("path", { d: inner ? "M6 10h8" : "M6 10h8M10 6v8" }),
      );
    return svg(
      "g",
      { transform },
      this.#control(face, key, () => this.pick(this.#likeliest(visits), box)),
      opener && this.#control(opener, `${key}+`, toggle),
      inner && this.#inside(inner, way, shown, width, { x: origin.x + corner.x, y: origin.y + corner.y }),
    );
  }

  #inside(layout, way, shown, width, corner) {
    const within = new Map();
    for (const visit of shown ? descendants(shown) : []) pushTo(within, visit.box, visit);
    // GaP does not record which visit of a subgraph a node ran in.
    const visitsOf = (inner) => within.get(inner) ?? this.run.visitsOf(inner).filter((visit) => !visit.site);
    const [x, y] = [(width - layout.width) / 2, frameTop(way.at(-1))];
    return svg(
      "g",
      { transform: `translate(${x} ${y})` },
      this.#scope(layout, visitsOf, { x: corner.x + x, y: corner.y + y }, way),
    );
  }
}

const keyOf = (way) => way.map((box) => box.number).join("/");

function findingMark(run, box) {
  if (box.type === "missing") return "error";
  const idsIn = (each) => [each.id, ...(run.inside(each)?.boxes.flatMap(idsIn) ?? [])];
  const ids = new Set(idsIn(box));
  return gravest(
    run.findings.filter((finding) => finding.nodes.some((id) => ids.has(id))).map((finding) => finding.severity),
  );
}

/** A router has points, an end or an exit is round, and all else is a box. */
function outlineOf(box, width, height) {
  if (box.type === "router")
    return `M7 0H${width - 7}L${width + 2} ${height / 2}L${width - 7} ${height}H7L-2 ${height / 2}z`;
  const r = box.type === "end" || box.type === "noop" ? height / 2 : 7;
  const arc = (x, y) => `A${r} ${r} 0 0 1 ${x} ${y}`;
  return `M${r} 0H${width - r}${arc(width, r)}V${height - r}${arc(width - r, height)}H${r}${arc(0, height - r)}V${r}${arc(r, 0)}z`;
}

function arrowHeads() {
  const shape = {
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 7,
    markerHeight: 7,
    markerUnits: "userSpaceOnUse",
    orient: "auto",
  };
  return ["plain", "taken", "current"].map((kind) =>
    svg("marker", { id: `head-${kind}`, class: kind, ...shape }, svg("path", { d: "M0 0L8 4L0 8z" })),
  );
}

/** Its line and its label. */
function arrowParts({ arrow, path, label, x, y }, kind) {
  const line = svg(
    "path.edge",
    { d: path, class: `${kind} ${arrow.kind}` },
    svg("title", `${arrow.source} → ${arrow.target}`),
  );
  return label ? [line, svg("text.edge-label", { x, y: y + 4, class: kind }, label)] : [line];
}
