// A folder's runs, and the choice of one to compare with.
"use strict";

/** A row for each run. Their outcomes are asked for one by one, as each takes a reading of its trace. */
function runTable(runs, linkOf) {
  let queue = Promise.resolve();
  const row = ({ id, label }) => {
    const element = h("a.tr", { href: linkOf(id) }, h("span.faint", "…"), h("span.name", label));
    const show = (brief) =>
      fill(
        element,
        h("span", pill(...RUN_STATES[brief.state])),
        h("span.name", label),
        h("span", brief.name),
        h("span.faint", dateOf(brief.started_at)),
        h("span.faint", duration(brief.duration_s)),
        h(
          "span.why",
          { title: brief.first_problem },
          brief.first_problem,
          brief.problem_count > 1 && h("span.faint", ` and ${count(brief.problem_count - 1)} more`),
        ),
      );
    const refuse = (fault) =>
      fill(
        element,
        h("span", pill("warning", "Unreadable")),
        h("span.name", label),
        h("span.wide.faint", fault.message),
      );
    queue = queue.then(() => element.isConnected && ask(`${id}/brief`).then(show, refuse));
    return element;
  };
  const head = h(
    "div.tr.th",
    ["Outcome", "Trace", "Workflow", "Started", "Took", "First problem"].map((title) => h("span", title)),
  );
  return h("div.table.runs", head, paged(runs, row));
}

async function chooseComparison(run, visit) {
  const others = (await ask("home")).runs.filter((each) => each.id !== run.id);
  const isGood = (each) => each !== visit && each.mark === "ok" && !each.within;
  const good =
    visit && least(run.visitsOf(visit.box).filter(isGood), (each) => Math.abs(each.ordinal - visit.ordinal + 0.1));
  const dialog = showDialog("Compare with", [
    good &&
      h(
        "p",
        h(
          "a",
          { href: linkTo({ run: run.id, vs: run.id, visit: visit.address, with: good.address }) },
          `Visit ${count(good.ordinal)} of ${visit.label} in this run, the nearest that went well`,
        ),
      ),
    others.length
      ? runTable(others, (vs) => linkTo({ run: run.id, vs, visit: visit?.address }))
      : h(
          "p.faint",
          "To compare with another run, give both, as in ",
          h("code", "gap viz BAD GOOD"),
          ", or give the folder that holds them.",
        ),
  ]);
  addEventListener("hashchange", () => dialog.close(), { once: true });
  dialog.querySelector("a")?.focus();
}

class RunsPage {
  element = h("main.page");

  constructor(home) {
    this.home = home;
  }

  async show() {
    const { runs, folder } = await ask("home");
    document.title = "Runs · gap viz";
    const table = runs.length
      ? runTable(runs, (run) => linkTo({ run }))
      : notice("No traces", "Those that were here have been moved. Reload after the next run.");
    fill(
      this.element,
      topBar(this.home),
      h("div.sheet", h("h1", count(runs.length, "run")), h("p.faint", folder), table),
    );
  }

  #step(by) {
    const rows = [...this.element.querySelectorAll("a.tr")];
    rows[clamp(rows.indexOf(document.activeElement) + by, 0, rows.length - 1)]?.focus();
  }

  get keys() {
    const [next, previous] = [1, -1].map((by) => () => this.#step(by));
    return { j: next, ArrowDown: next, k: previous, ArrowUp: previous };
  }
}
