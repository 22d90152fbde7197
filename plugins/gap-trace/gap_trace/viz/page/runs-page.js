// A folder's runs, and the choice of one to compare with.
"use strict";

/** The title of each column, and what it sorts by. */
const RUN_COLUMNS = {
  Outcome: (run) => -GRAVITY[RUN_STATES[run.state][0]],
  Trace: (run) => run.label,
  Workflow: (run) => run.name ?? "",
  Started: (run) => -(run.started_at ?? 0),
  Took: (run) => -(run.duration_s ?? 0),
  "Ended by": (run) => run.ending ?? "\uffff",
};
const DESCENDING_AT_FIRST = ["Outcome", "Started", "Took"];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

class RunList {
  #counts = h("div.choices");
  #table = h("div.table.runs");
  #filter = filterBox("Filter the runs", "Filter by name, outcome or error", () => this.#draw());
  element = h("div", h("div.filters", this.#filter, this.#counts), this.#table);
  runs = [];
  #state = null;
  #order = { column: "Started", sign: 1 };
  #paging = {};
  #text = "";

  constructor(question, linkOf) {
    Object.assign(this, { question, linkOf });
  }

  /** The server reads a long list a part at a time. */
  async update() {
    const { rows } = await ask(this.question);
    const text = JSON.stringify(rows);
    if (text === this.#text) return;
    [this.runs, this.#text] = [rows, text];
    this.#draw();
    if (rows.some((run) => run.state === "unread")) await this.update();
  }

  #draw() {
    const match = matcherOf(this.#filter);
    const matching = this.runs.filter((run) =>
      match(run.label, run.name, RUN_STATES[run.state][1], run.ending, run.first_problem, dateOf(run.started_at)),
    );
    const [keyOf, { sign }] = [RUN_COLUMNS[this.#order.column], this.#order];
    const compare = (a, b) => sign * (typeof a === "string" ? byName(a, b) : a - b);
    const rows = matching.filter((run) => run.state === (this.#state ?? run.state));
    rows.sort((a, b) => compare(keyOf(a), keyOf(b)));
    fill(this.#counts, this.#choices(matching));
    fill(
      this.#table,
      h(
        "div.tr.th",
        Object.keys(RUN_COLUMNS).map((column) => this.#heading(column)),
      ),
      paged(rows, (run) => this.#row(run), 100, { memory: this.#paging }),
      !rows.length && h("p.empty", this.runs.length ? "No run matches." : "There are none."),
    );
  }

  #choices(runs) {
    const choice = (state, word, number) => {
      const choose = () => ((this.#state = state), this.#draw());
      const options = { "aria-pressed": String(state === this.#state), "data-key": word };
      return (number > 0 || state === this.#state) && button(`${word} ${count(number)}`, null, choose, options);
    };
    const ofState = ([state, [, word]]) => choice(state, word, runs.filter((run) => run.state === state).length);
    return [choice(null, "All", runs.length), Object.entries(RUN_STATES).map(ofState)];
  }

  #heading(column) {
    const sign = this.#order.column === column ? this.#order.sign : 0;
    const sort = () => ((this.#order = { column, sign: -sign || 1 }), this.#draw());
    const arrow = sign > 0 === DESCENDING_AT_FIRST.includes(column) ? " ↓" : " ↑";
    return button([column, sign !== 0 && arrow], `Sort by ${column.toLowerCase()}`, sort, { class: "plain" });
  }

  #row(run) {
    const passed = run.first_problem &&
      !run.ending && [
        `Went on after ${run.first_problem}`,
        run.problem_count > 1 && ` and ${count(run.problem_count - 1)} more`,
      ];
    const outcome = run.state === "evaluation" ? evaluationPill(run) : statePill(run);
    return h(
      "a.tr",
      { href: this.linkOf(run.id), "data-key": run.id },
      h("span", outcome),
      h("span.name", { title: run.label }, run.label),
      h("span", run.name),
      h("span.faint", dateOf(run.started_at)),
      h("span.faint", run.duration_s !== undefined && runTime(run)),
      h("span.why", { title: run.ending ?? run.first_problem }, run.ending, h("span.faint", passed)),
    );
  }
}

function evaluationPill({ is_finished, failures }) {
  return pill(
    failures ? "error" : is_finished ? "ok" : "unknown",
    is_finished ? "Evaluation" : "Unfinished evaluation",
  );
}

async function chooseComparison(run, visit) {
  const isGood = (each) => each !== visit && each.mark === "ok" && !each.within;
  const good =
    visit && least(run.visitsOf(visit.box).filter(isGood), (each) => Math.abs(each.ordinal - visit.ordinal + 0.1));
  const within = good && { run: run.id, vs: run.id, visit: visit.address, with: good.address };
  const others = h("div");
  const dialog = showDialog("Compare with", [
    good && h("p", h("a", { href: linkTo(within) }, `${pathOf(good)} in this run, the nearest visit that went well`)),
    others,
  ]);
  addEventListener("hashchange", () => dialog.close(), { once: true });
  const list = new RunList(`${run.id}/others`, (vs) => linkTo({ run: run.id, vs }));
  fill(others, list.element);
  await list.update().catch(() => {}); // The page says when the server has gone.
  const advice = [
    "To compare with another run, give both, as in ",
    h("code", "gap viz BAD GOOD"),
    ", or their folder.",
  ];
  if (!list.runs.length) fill(others, h("p.faint", advice));
  if (!others.contains(document.activeElement)) dialog.querySelector("a")?.focus();
}

class RunsPage extends Sheet {
  #list = new RunList("runs", (run) => linkTo({ run }));

  constructor(home) {
    super(home);
    fill(this.top, topBar(home));
    fill(this.sheet, h("h1", "Runs"), h("p.faint", home.folder), this.#list.element);
  }

  show() {
    document.title = "Runs · gap viz";
    return this.update();
  }

  update() {
    return this.#list.update();
  }
}
