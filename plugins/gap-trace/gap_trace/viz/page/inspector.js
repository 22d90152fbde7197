// The pane that reports on one visit, one node that has none, or the run as a whole.
"use strict";

class Inspector {
  element = h("section.inspector", { "aria-label": "Inspector", tabindex: 0 });
  #turn = 0;
  #shown = "";
  #kept = new Map();

  /** A slow answer for an earlier choice is dropped, and an unchanged report is left as the user has it. */
  async #show(identity, makeContent) {
    const turn = ++this.#turn;
    const [state, content] = await makeContent();
    if (turn !== this.#turn || this.#shown === `${identity}\n${state}`) return;
    const isSameSubject = this.#shown.startsWith(`${identity}\n`);
    const scrolled = this.element.scrollTop;
    this.#shown = `${identity}\n${state}`;
    fill(this.element, content()).scrollTop = isSameSubject ? scrolled : 0;
  }

  showVisit(run, visit) {
    const identity = `${run.started_at} ${visit.address}`;
    if (!this.#shown.startsWith(`${identity}\n`)) this.#kept = new Map();
    return this.#show(identity, async () => {
      const report = await reportOn(run, visit, this.#kept);
      const sections = () =>
        sectionsFor(visit).map(([title, make, open]) => {
          const content = make(report);
          return content && section(title, content, open);
        });
      return [factsShown(report), () => [visitHeading(run, visit), sections()]];
    });
  }

  showBox(run, box, before) {
    return this.#show(`${run.version} ${box.id}`, async () => {
      const node = await run.written(box);
      const content = () => [
        h("header.heading", h("div.line", h("h2", box.id), pill("pending")), h("p.facts", kindOf(box))),
        before && section("", before),
        node.written && section("Node", tree(node.written, 4)),
        node.source && section("Script", sourceOf({ run, node })),
      ];
      return ["", content];
    });
  }

  showOther(identity, content) {
    return this.#show(identity, async () => ["", () => content]);
  }

  showRun(run) {
    const { error, trace_error, exit_status } = run.outcome ?? {};
    const facts = { trace: run.label, started: dateOf(run.started_at), visits: run.visits.length, exit_status };
    return this.showOther(`run ${run.version}`, [
      h("header.heading", h("div.line", h("h2", run.name), statePill(run))),
      error &&
        section("", failureCallout(run.state === "stopped" ? "stopped" : "error", { ...error, signal: run.signal })),
      trace_error && section("", callout("warning", "The trace is incomplete", h("p.message", trace_error))),
      run.thinned_assets > 0 &&
        section("", callout("warning", `To make room, ${count(run.thinned_assets, "old picture")} had to be deleted`)),
      section("Run", tree(Object.fromEntries(Object.entries(facts).filter(([, value]) => value !== undefined)))),
      run.notes.length > 0 && section("Notes", notesOf(run.notes)),
      Object.keys(run.plugins).length > 0 && section("Plugins", tree(run.plugins)),
    ]);
  }
}

/** All that a run in progress can change in a visit's report. */
function factsShown({ run, visit, calls, reads, notes, inputs, seen, fault }) {
  const steps = visit.children.map((child) => [child.mark, child.route, child.within]);
  const ended = calls.filter((call) => call.end !== null).length;
  const progress = [calls.length, ended, reads.length, notes.length, !inputs, seen?.at, steps];
  const place = [run.state, run.visitsOf(visit.box).length, visit.pass, visit.waited_until];
  return [visit.mark, visit.route, fault, progress, place];
}

function kindOf(box) {
  return [box.streaming && "streaming ", box.type, " ", h("code", box.detail), box.limits.map((limit) => `, ${limit}`)];
}

/** In a comparison, `pickInPair` moves to another visit of the same node. */
function visitHeading(run, visit, pickInPair) {
  const pick = pickInPair ?? ((other) => go({ run: run.id, visit: other.address }));
  const total = run.visitsOf(visit.box).length;
  const stepper = (label, title, step) => {
    const other = run.sibling(visit, step);
    return button(label, title, () => other && pick(other), { "aria-disabled": String(!other) });
  };
  const url = () => new URL(linkTo({ run: run.id, visit: visit.address }), location).href;
  const slowest = run.byId.get(visit.waited_for);
  return h(
    "header.heading",
    h(
      "div.line",
      h(
        "h2",
        ancestors(visit).map((above) => [visitLink(run, above, stepName(above)), h("span.faint", " › ")]),
        visit.label,
      ),
      passTag(visit),
      pill(visit.mark),
      h("span.spacer"),
      total > 1 &&
        h(
          "span.stepper",
          stepper("‹", "Its previous visit ([)", -1),
          `visit ${count(visit.ordinal)} of ${count(total)}${run.state === "running" ? "+" : ""}`,
          stepper("›", "Its next visit (])", 1),
        ),
      !pickInPair && copyButton("Copy link", url),
    ),
    h(
      "p.facts",
      h("span", kindOf(visit.box)),
      h("span", visitTime(visit) && [visitTime(visit), ", "], `at ${duration(visit.start)}`),
      visit.route !== undefined &&
        h("span", "chose ", h("code", visit.route), visit.target && [" → ", h("code", visit.target)]),
      winnerOf(visit) && h("span", "won by ", visitLink(run, winnerOf(visit), winnerOf(visit).label)),
      slowest &&
        h(
          "span",
          `then waited ${duration(visit.waited_until - visit.until)} for `,
          visitLink(run, slowest, slowest.label),
        ),
    ),
  );
}
