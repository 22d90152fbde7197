// Two runs side by side, on one pair of visits. The two may also be visits of one run.
"use strict";

const SIDES = ["A", "B"];
const TABS = ["Values", "Graphs", "Time"];

class ComparePage {
  #top = h("div");
  #strip = h("div", h("div.trail.idle", "Comparing the runs…"));
  #tabs = h("div.bar.tabs", { role: "tablist" });
  #values = h("section.inspector.pair", { tabindex: 0, "aria-label": "Values" });
  #times = h("section.inspector", { tabindex: 0, "aria-label": "Time" });
  #turn = 0;
  #changes = new Map();
  #marking = Promise.resolve();

  constructor(home) {
    this.home = home;
    this.list = new LongList(
      "Pairs of visits",
      (pair) => this.#cells(pair),
      (pair, quiet) => this.#pick(pair, quiet),
    );
    const pickOn = (side) => (visit) =>
      visit && this.#pick(this.pairOf[side].get(visit) ?? [null, null].with(side, visit));
    this.graphs = [0, 1].map((side) => new Graph(pickOn(side)));
    this.timelines = [0, 1].map((side) => new Timeline(pickOn(side), SIDES[side]));
    const graphs = h(
      "div.across.halves",
      this.graphs.map((graph, side) => h("div.down", sideBadge(side), graph.element)),
    );
    this.panes = [this.#values, graphs, this.#times];
    const steps = h(
      "nav.steps",
      h("div.bar.columns", sideBadge(0), sideBadge(1), h("h3", "Visits")),
      this.list.element,
    );
    const timelines = h(
      "div.across.halves.timelines",
      this.timelines.map((timeline) => timeline.element),
    );
    const right = h("div.down", this.#tabs, this.panes, timelines);
    this.element = h(
      "main.page",
      this.#top,
      this.#strip,
      h("div.across.panes", steps, divider(steps, "width", 1), right),
    );
    this.#setTab(TABS[0]);
  }

  async show(runs, place) {
    const turn = ++this.#turn;
    const named = [place.visit, place.with].map((address, side) => runs[side].byAddress.get(address) ?? null);
    const isOneRun = runs[0].id === runs[1].id && named.some(Boolean);
    const leavesThePairs = isOneRun && named.some((visit, side) => visit && !this.pairOf?.[side].has(visit));
    if (leavesThePairs || runs.some((run, side) => run !== this.runs?.[side])) {
      const diff = isOneRun ? diffWithin(named) : await ask(`${runs[0].id}/versus/${runs[1].id}`);
      if (turn !== this.#turn) return;
      this.#take(runs, diff);
    }
    const side = named.findIndex(Boolean);
    const matched =
      side < 0
        ? (this.differences.find((each) => each.pair)?.pair ?? this.pairs[0])
        : this.pairOf[side].get(named[side]);
    const isMatched = matched && named.every((visit, each) => !visit || visit === matched[each]);
    const pair = (this.pair = isMatched ? matched : named);
    this.list.show(this.pairs, matched, true);
    this.#showDifferences();
    runs.forEach((run, each) => {
      this.graphs[each].show(run, pair[each] ?? undefined);
      this.timelines[each].show(run, pair[each] ?? undefined);
    });
    const [changes, ...reports] = await Promise.all([
      pair.every(Boolean) && this.#changesIn(pair),
      ...pair.map((visit, each) => visit && reportOn(runs[each], visit)),
    ]);
    if (turn === this.#turn) this.#showValues(changes, reports);
  }

  redraw() {
    for (const timeline of this.timelines) timeline.draw();
  }

  #changesIn([a, b]) {
    const question = `${this.runs[0].id}/versus/${this.runs[1].id}/${a.id}/${b.id}`;
    return keep(this.#changes, question, () => ask(question).catch((fault) => ({ fault: fault.message })));
  }

  #take(runs, diff) {
    Object.assign(this, { runs, verdict: verdictOn(diff), notCompared: diff.not_compared });
    this.#changes.clear();
    const visitsOf = (ids) => ids.map((id, side) => runs[side].byId.get(id) ?? null);
    const pairs = diff.pairs.map(visitsOf).filter((pair) => pair.some(Boolean));
    this.pairOf = [0, 1].map((side) => new Map(pairs.filter((pair) => pair[side]).map((pair) => [pair[side], pair])));
    this.pairs = inOrder(pairs, this.pairOf);
    const pairFor = (ids) => {
      const side = visitsOf(ids).findIndex(Boolean);
      return this.pairOf[side]?.get(visitsOf(ids)[side]);
    };
    this.differences = diff.differences.map((each) => ({ ...each, pair: each.pair && pairFor(each.pair) }));
    this.differing = new Set(this.differences.map((each) => each.pair));
    document.title = `${runs[0].label} and ${runs[1].label} · gap viz`;
    const named = (run, side) =>
      h(
        "span.side",
        sideBadge(side),
        h("h1", h("a", { href: linkTo({ run: run.id }) }, run.label)),
        statePill(run),
        h("span.faint", runTime(run)),
      );
    const swap = () =>
      go({ run: runs[1].id, vs: runs[0].id, visit: this.pair[1]?.address, with: this.pair[0]?.address });
    fill(this.#top, topBar(this.home, runs.map(named), !SAVED && button("Swap", null, swap)));
    fill(this.#times, timeTable(diff.time_changes));
  }

  #pick([a, b], quiet) {
    go({ run: this.runs[0].id, vs: this.runs[1].id, visit: a?.address, with: b?.address }, quiet);
  }

  #setTab(name) {
    const tab = (each, index) =>
      button(each, `Show the ${each.toLowerCase()} (${index + 1})`, () => this.#setTab(each), {
        role: "tab",
        "aria-selected": String(each === name),
      });
    fill(this.#tabs, TABS.map(tab));
    this.panes.forEach((pane, index) => (pane.hidden = TABS[index] !== name));
  }

  #cells(pair) {
    const [a, b] = pair;
    const visit = a ?? b;
    const routes = [...new Set(pair.map((each) => each?.route).filter(Boolean))];
    return [
      pair.map((each) => markIcon(each?.mark ?? "pending")),
      h("span.name", { style: { marginLeft: `${visit.depth * 14 + 4}px` }, class: !(a && b) && "faint" }, visit.label),
      passTag(visit),
      routes.length > 0 && h("span.route", `→ ${routes.join(" | ")}`),
      a && b ? this.#markOf(pair) : h("span.time", `${a ? "A" : "B"} only`),
    ];
  }

  /** The values of the rows in view are compared one after another, so that a choice never waits for them all. */
  #markOf(pair) {
    const unequal = () => h("b.unequal", { title: "They differ" }, "≠");
    if (this.differing.has(pair)) return h("span.time", unequal());
    const element = h("span.time", "…");
    const mark = async () => {
      if (!element.isConnected) return;
      const { changes = [], fault, partial } = await this.#changesIn(pair);
      const isUnknown = fault || partial || changes.length > 0;
      const unknown = isUnknown && h("b.unequal", { title: "Not all could be compared" }, "?");
      fill(element, changes.some((change) => change.compared) ? unequal() : unknown);
    };
    this.#marking = this.#marking.then(mark);
    return element;
  }

  #showDifferences() {
    const items = this.differences;
    const at = this.chosen?.pair === this.pair || !this.chosen?.pair ? items.indexOf(this.chosen) : -1;
    const pick = (difference) => {
      this.chosen = difference;
      this.#showDifferences();
      if (difference.pair) this.#pick(difference.pair);
    };
    const here = at >= 0 ? at : items.findIndex((each) => each.pair === this.pair);
    const remark = this.notCompared > 0 && h("span.tag", `${count(this.notCompared)} not compared`);
    this.trail =
      items.length > 0 &&
      trail({ items, at: here, noun: "Difference", describe: describeDifference, pick, toneOf: () => "warn", remark });
    const [tone, verdict] = this.verdict;
    fill(
      this.#strip,
      this.trail ? this.trail.element : h(`div.trail.${tone}`, { role: "status" }, h("strong", verdict)),
    );
  }

  #showValues(changes, reports) {
    const { pair, runs } = this;
    const heading = (visit, side) =>
      h(
        "div.labelled",
        sideBadge(side),
        visit
          ? visitHeading(runs[side], visit, (other) => this.#pick(pair.with(side, other)))
          : h("header.heading", h("h2.faint", "This run did not make the visit")),
      );
    const sections = sectionsFor(...pair).map(([title, make, open]) => {
      const cells = reports.map((report) => report && make(report));
      return (
        cells.some(Boolean) &&
        section(
          title,
          h(
            "div.two",
            cells.map((cell) => h("div", cell || (title && h("p.faint", "None")))),
          ),
          open,
        )
      );
    });
    const first = this.differences.find((each) => each.kind === "value" && each.pair === pair);
    const table = changes && section("What differs", changeTable(changes, first));
    fill(this.#values, h("div.two.headings", pair.map(heading)), table, sections).scrollTop = 0;
  }

  get keys() {
    const stepA = (by) => {
      const other = this.pair[0] && this.runs[0].sibling(this.pair[0], by);
      if (other) this.#pick(this.pairOf[0].get(other) ?? [other, null], true);
    };
    return {
      ...this.list.keys,
      ...Object.fromEntries(TABS.map((name, index) => [index + 1, () => this.#setTab(name)])),
      n: () => this.trail && this.trail.step(1),
      p: () => this.trail && this.trail.step(-1),
      "]": () => stepA(1),
      "[": () => stepA(-1),
      i: () => this.panes.find((pane) => !pane.hidden).focus(),
      Escape: () => this.list.element.focus(),
      o: () => this.graphs.forEach((graph) => graph.toggleAll()),
      f: () => this.graphs.forEach((graph) => graph.viewport.fit()),
    };
  }
}

const sideBadge = (side) => h("span.badge", SIDES[side]);

/** The tone and the words for a comparison that found no difference. */
function verdictOn({ isWithin, not_compared, has_values, has_streams }) {
  if (isWithin) return ["ok", "These two visits of one run agree in route and status."];
  if (!has_values) return ["warn", "The runs agree in route and status. They hold no values to compare."];
  if (not_compared)
    return ["warn", `No difference was found, but ${count(not_compared, "value")} could not be compared.`];
  return ["ok", `The runs agree in route, status and values${has_streams ? ". Streams are not compared" : ""}.`];
}

function describeDifference({ kind, node, pair, where, a, b, remark }) {
  const side = (value, index) => [sideBadge(index), kind === "value" ? inline(value, 7) : String(value)];
  const visit = pair?.find(Boolean);
  return [
    h("span.tag", kind),
    h("span.name", visit ? pathOf(visit) : node),
    h("span.why", where && h("code", where), " ", remark || [a, b].map(side)),
  ];
}

/** The difference that the runs part on leads, however small it is. */
function ledBy(first, changes) {
  const where = first.where.replace(/\(.*?\)/, "");
  const same =
    changes.find((change) => change.where === where) ??
    changes.find((change) => first.remark && change.remark === first.remark);
  return [{ compared: true, ...(same ?? first), isFirst: true }, ...changes.filter((change) => change !== same)];
}

function changeTable({ changes: found, partial, fault }, first) {
  if (fault) return h("p.faint", fault);
  const changes = first ? ledBy(first, found) : found;
  if (!changes.length)
    return h("p.faint", `Their inputs, outputs and ${partial ? "first " : ""}calls have the same values.`);
  const row = ({ where, a, b, remark, compared, isFirst }) => {
    if (!compared) return h("div.tr", h("code", where), h("span.wide.faint", `Not compared: ${remark}`));
    const gap = typeof a === "number" && typeof b === "number" && (b > a ? "+" : "") + cutDigits(rounded(b - a, 12), 3);
    const cell = (value) => h("span", value === "<absent>" ? h("span.faint", "absent") : inline(value, 7));
    const place = h("span", h("code", where), isFirst && [" ", h("span.tag", "first difference")]);
    return h("div.tr", place, remark ? h("span.wide", remark) : [cell(a), cell(b), h("span.faint", gap)]);
  };
  const head = h(
    "div.tr.th",
    ["Where", "A", "B", "B − A"].map((title) => h("span", title)),
  );
  return [
    h("div.table.changes", head, paged(changes, row, 5)),
    partial && h("p.faint", "There may be more than these."),
  ];
}

function timeTable(changes) {
  if (!changes.length) return notice("No node has a time in both runs");
  const longest = changes.reduce((most, each) => Math.max(most, each.a_s, each.b_s), 0);
  const bar = (seconds) =>
    h("span.meter", h("i", { style: { width: `${(70 * seconds) / longest}%` } }), duration(seconds));
  const row = ({ node, a_s, b_s }) =>
    h(
      "div.tr",
      h("span.name", node),
      bar(a_s),
      bar(b_s),
      h("span", `${b_s < a_s ? "−" : "+"}${duration(Math.abs(b_s - a_s))}`),
    );
  const head = h(
    "div.tr.th",
    ["Node, over the listed visits", "A", "B", "B − A"].map((title) => h("span", title)),
  );
  return section("", h("div.table.times", head, paged(changes, row)));
}
