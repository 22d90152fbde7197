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
      pair.every(Boolean) &&
        ask(`${runs[0].id}/versus/${runs[1].id}/${pair[0].id}/${pair[1].id}`).catch((fault) => ({
          fault: fault.message,
        })),
      ...pair.map((visit, each) => visit && reportOn(runs[each], visit)),
    ]);
    if (turn === this.#turn) this.#showValues(changes, reports);
  }

  redraw() {
    for (const timeline of this.timelines) timeline.draw();
  }

  #take(runs, diff) {
    Object.assign(this, { runs, verdict: verdictOn(diff) });
    const visitsOf = (ids) => ids.map((id, side) => runs[side].byId.get(id) ?? null);
    this.pairs = interleaved(
      diff.pairs.map(visitsOf).filter((pair) => pair.some(Boolean)),
      runs[1],
    );
    this.pairOf = [0, 1].map((side) => new Map(this.pairs.map((pair) => [pair[side], pair])));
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
        pill(...RUN_STATES[run.state]),
        h("span.faint", duration(run.duration_s)),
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
      routes.length > 0 && h("span.route", `→ ${routes.join(" | ")}`),
      h("span.time", a && b ? this.differing.has(pair) && h("b.unequal", "≠") : `${a ? "A" : "B"} only`),
    ];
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
    this.trail =
      items.length > 0 &&
      trail({ items, at: here, noun: "Difference", describe: describeDifference, pick, toneOf: () => "warn" });
    const [tone, verdict] = this.verdict;
    fill(this.#strip, this.trail ? this.trail.element : h(`div.trail.${tone}`, { role: "status" }, h("strong", verdict)));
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
    const table = changes && section("What differs", changeTable(changes));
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
  if (!has_values) return ["ok", "The runs agree in route and status. They hold no values."];
  if (not_compared) return ["warn", `No difference was found, but ${count(not_compared, "value")} could not be compared.`];
  return ["ok", `The runs agree in route, status and values${has_streams ? ". Streams are not compared" : ""}.`];
}

/** Two visits of one run, in the form of the server's answer for two runs. Their subgraphs' steps are paired too. */
function diffWithin(visits) {
  const steps = visits.map((visit) => {
    const root = visit?.site ?? visit;
    return new Map(
      root ? [root, ...descendants(root)].map((each) => [each.address.slice(root.address.length), each]) : [],
    );
  });
  const pairs = [...new Set(steps.flatMap((side) => [...side.keys()]))].map((key) =>
    steps.map((side) => side.get(key)),
  );
  const idsOf = (pair) => pair.map((visit) => visit?.id);
  const course = (visit) => (visit ? [MARKS[visit.mark].word, visit.route].filter(Boolean).join(" → ") : "not run");
  const endOf = ([a, b]) => a?.until ?? b.until - (visits[1].start - (visits[0]?.start ?? 0));
  const differing = pairs.filter(([a, b]) => course(a) !== course(b)).sort((one, other) => endOf(one) - endOf(other));
  const whatDiffers = ([a, b]) => (!a || !b ? "visit" : a.mark === b.mark ? "route" : "status");
  const timed = pairs.filter((pair) => pair.every((visit) => visit && visit.end !== null));
  const times = timed.map(([a, b]) => ({ node: a.node, a_s: timeOf(a), b_s: timeOf(b) }));
  return {
    isWithin: true,
    pairs: pairs.map(idsOf),
    differences: differing.map((pair) => ({
      kind: whatDiffers(pair),
      pair: idsOf(pair),
      a: course(pair[0]),
      b: course(pair[1]),
    })),
    time_changes: times.sort((one, other) => Math.abs(other.b_s - other.a_s) - Math.abs(one.b_s - one.a_s)),
  };
}

/** A's order, with each visit that only B made after the one that B made before it. */
function interleaved(pairs, runB) {
  const byB = new Map(pairs.map((pair) => [pair[1], pair]));
  const following = new Map();
  let lastShared = null;
  for (const pair of runB.visits.map((visit) => byB.get(visit)).filter(Boolean)) {
    if (pair[0]) lastShared = pair;
    else pushTo(following, lastShared, pair);
  }
  return [null, ...pairs.filter(([a]) => a)].flatMap((pair) => [
    ...(pair ? [pair] : []),
    ...(following.get(pair) ?? []),
  ]);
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

function changeTable({ changes, partial, fault }) {
  if (fault) return h("p.faint", fault);
  if (!changes.length)
    return h("p.faint", `Their inputs, outputs and ${partial ? "first " : ""}calls have the same values.`);
  const row = ({ where, a, b, remark, compared }) => {
    if (!compared) return h("div.tr", h("code", where), h("span.wide.faint", `Not compared: ${remark}`));
    const gap = typeof a === "number" && typeof b === "number" && `${b > a ? "+" : ""}${rounded(b - a)}`;
    const cell = (value) => h("span", value === "<absent>" ? h("span.faint", "absent") : inline(value, 7));
    return h("div.tr", h("code", where), remark ? h("span.wide", remark) : [cell(a), cell(b), h("span.faint", gap)]);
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
