// One run: its visits, graph, timeline and inspector, all on one selection.
"use strict";

class RunPage {
  #top = h("div");
  #strip = h("div");
  #inspector = new Inspector();

  constructor(home) {
    this.home = home;
    const pick = (visit, quiet) => visit && go({ run: this.run.id, visit: visit.address }, quiet);
    this.pick = pick;
    this.steps = new Steps(pick);
    this.graph = new Graph((visit, box) => (visit ? pick(visit) : go({ run: this.run.id, node: box.id })));
    this.timeline = new Timeline(pick);
    const [steps, graph, timeline, inspector] = [this.steps, this.graph, this.timeline, this.#inspector].map(
      (pane) => pane.element,
    );
    const upper = h("div.across", steps, divider(steps, "width", 1), graph);
    const left = h("div.down", upper, divider(timeline, "height", -1), timeline);
    this.element = h(
      "main.page",
      this.#top,
      this.#strip,
      h("div.across.panes", left, divider(inspector, "width", -1), inspector),
    );
  }

  show([run], place) {
    const box = run.boxes.get(place.node);
    const isFollowing = !("visit" in place || "node" in place || "about" in place);
    this.wasRunning ||= run.state === "running";
    const visit = isFollowing ? run.opening(this.wasRunning) : run.byAddress.get(place.visit);
    const isAtNewest = isFollowing && run.state === "running";
    const topIsStale = run !== this.run || isAtNewest !== this.isAtNewest;
    Object.assign(this, { run, visit, isAtNewest });
    const inspected = this.#inspect(place, box); // First, so that its answers come while the rest is drawn.
    document.title = [visit && pathOf(visit), run.name, "gap viz"].filter(Boolean).join(" · ");
    if (topIsStale) this.#showTop(isAtNewest);
    this.#showProblems();
    this.steps.show(run, visit);
    this.graph.show(run, visit, box);
    this.timeline.show(run, visit);
    return inspected;
  }

  #inspect(place, box) {
    const { run, visit } = this;
    if (visit) return this.#inspector.showVisit(run, visit);
    if (box) return this.#inspector.showBox(run, box);
    if (!("visit" in place)) return this.#inspector.showRun(run);
    const advice = run.state === "running" ? "It may come later." : "The link may be to another run.";
    return this.#inspector.showOther(place.visit, notice("No such visit", `This run has no ${place.visit}. ${advice}`));
  }

  redraw() {
    this.timeline.draw();
  }

  tick() {
    if (this.run?.state !== "running") return;
    this.run.tick();
    this.timeline.draw();
  }

  #showTop(isFollowing) {
    const { run } = this;
    const about = linkTo({ run: run.id, about: "run" });
    const follow =
      run.state === "running" &&
      !SAVED &&
      button(isFollowing ? "Following" : "Follow", "Keep to the newest visit (l)", this.keys.l, {
        "aria-pressed": String(isFollowing),
      });
    const content = [
      run.episode && crumb("Evaluation", { run: run.episode.evaluation }),
      h("h1", h("a", { href: about, title: "About this run" }, run.name)),
      statePill(run),
      run.outcome?.trace_error && h("a", { href: about }, pill("warning", "Trace incomplete")),
      run.thinned_assets > 0 && h("a", { href: about }, pill("warning", "Pictures thinned")),
      h(
        "span.facts",
        h("span", runTime(run)),
        h("span", count(run.visits.length, "visit")),
        h("span", dateOf(run.started_at)),
        h("span", run.label),
      ),
    ];
    fill(
      this.#top,
      topBar(this.home, content, [
        follow,
        !SAVED && !follow && button("Run from here…", "The commands that resume or replay (r)", this.keys.r),
        !SAVED && button("Compare…", "Compare with another run or visit (c)", this.keys.c),
      ]),
    );
  }

  #showProblems() {
    const { run, visit } = this;
    const describe = (each) => [markIcon(each.mark), h("span.name", pathOf(each)), h("span.why", each.why)];
    const titleOf = (each) =>
      each === run.endedBy
        ? "Ended by"
        : (run.state === "succeeded" || ["caught", "retried"].includes(each.mark)) && "Went on after";
    this.trail =
      run.problems.length > 0 &&
      trail({
        items: run.problems,
        at: run.problems.indexOf(visit),
        usual: run.endedBy,
        noun: "Problem",
        titleOf,
        describe,
        pick: this.pick,
        toneOf: (each) => MARKS[each.mark].tone,
      });
    const about = h("a.what", { href: linkTo({ run: run.id, about: "run" }) }, h("span.why", run.ending));
    const tone = MARKS[RUN_STATES[run.state][0]].tone;
    const endedBetweenNodes =
      run.ending && !run.endedBy && h("div.trail", { class: tone }, h("strong", "Ended by"), about);
    fill(this.#strip, run.episode && episodeStrip(run.episode), endedBetweenNodes, this.trail?.element);
  }

  get keys() {
    return {
      ...this.steps.list.keys,
      ArrowRight: () => this.steps.setOpen(true),
      ArrowLeft: () => this.steps.setOpen(false),
      n: () => this.trail && this.trail.step(1),
      p: () => this.trail && this.trail.step(-1),
      "]": () => this.visit && this.pick(this.run.sibling(this.visit, 1), true),
      "[": () => this.visit && this.pick(this.run.sibling(this.visit, -1), true),
      "/": () => this.steps.filter.select(),
      i: () => this.#inspector.element.focus(),
      Escape: () => this.steps.list.element.focus(),
      c: () => SAVED || chooseComparison(this.run, this.visit),
      r: () => SAVED || showCommands(this.run, this.visit ?? this.run.opening()),
      l: () => go({ run: this.run.id }),
      o: () => this.graph.toggleAll(),
      f: () => this.graph.viewport.fit(),
      "+": () => this.timeline.zoom(2),
      "=": () => this.timeline.zoom(2),
      "-": () => this.timeline.zoom(1 / 2),
      z: () => this.timeline.zoomToVisit(),
      0: () => this.timeline.zoom(0),
    };
  }
}
