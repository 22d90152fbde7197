// An evaluation: its rates, and its failures in the groups and the words that `gap eval` prints.
"use strict";

class EvaluationPage extends Sheet {
  #filter = filterBox("Filter the failures", "Filter by task, seed or message", () => this.#showFailures());
  #failures = h("div");
  #kept = new Map();

  show([evaluation]) {
    document.title = `${evaluation.name} · evaluation · gap viz`;
    if (evaluation.version === this.evaluation?.version) return;
    this.evaluation = evaluation;
    const { workflows, comparison, is_finished } = evaluation;
    const facts = h("span.facts", h("span", dateOf(evaluation.started_at)), h("span", evaluation.label));
    fill(this.top, topBar(this.home, [h("h1", evaluation.name), evaluationPill(evaluation), facts]));
    this.#showFailures();
    const warnings = workflows.flatMap((workflow) => workflow.warnings);
    fill(
      this.sheet,
      !is_finished && callout("unknown", "It is still running, or was interrupted. These are its results so far."),
      h("div.rates", workflows.map(rateOf)),
      comparison.map((line) => h("p.message", line)),
      workflows.map((workflow) => wordedTable(workflow.tasks)),
      workflows.some((workflow) => workflow.groups.length) && [
        h("div.filters", h("h2", "Failures"), this.#filter),
        this.#failures,
      ],
      warnings.length > 0 && h("h2", "Warnings"),
      warnings.map(({ title, cases }) => callout("warning", title, h("p.faint", cases))),
      workflows.map((workflow) => wordedTable(workflow.times)),
    );
  }

  #showFailures() {
    const match = matcherOf(this.#filter);
    const group = ({ title, episodes }) => {
      const shown = episodes.filter((episode) => match(episode.case, episode.node, episode.error, episode.message));
      const memory = keep(this.#kept, `group ${episodes[0].key}`, Object);
      const row = (episode) => keep(this.#kept, JSON.stringify(episode), () => this.#episode(episode));
      const partly = shown.length < episodes.length && h("span.faint", `${count(shown.length)} match`);
      return (
        shown.length > 0 &&
        h("section.group", h("h3", markIcon("error"), title, partly), paged(shown, row, 5, { memory }))
      );
    };
    const groups = this.evaluation.workflows.flatMap((workflow) => workflow.groups.map(group));
    fill(this.#failures, groups.some(Boolean) ? groups : h("p.empty", "No failure matches."));
  }

  #episode(episode) {
    const { id } = this.evaluation;
    const hasRun = episode.is_traced && !SAVED;
    return h(
      "div.episode",
      h(hasRun ? "a.name" : "span.name", { href: hasRun && linkTo({ run: `${id}.${episode.key}` }) }, episode.case),
      h("span.why", { title: episode.message }, episode.message),
      outputButton({ ...episode, evaluation: id }),
    );
  }
}

function rateOf({ graph, episodes, successes, interval: [low, high], rate_text, interval_text, false_successes }) {
  const along = (share) => `${100 * share}%`;
  return h(
    "div.rate",
    h("p.faint", graph),
    h("h2", rate_text),
    h(
      "div.gauge",
      h("i", { style: { left: along(low), width: along(high - low) } }),
      h("b", { style: { left: along(successes / episodes) } }),
    ),
    h("p.faint", `95% interval ${interval_text}`),
    false_successes && h("p", false_successes),
  );
}

function wordedTable({ title, columns, rows }) {
  const line = (cells, selector = "div.tr") =>
    h(
      selector,
      cells.map((cell) => h("span", cell)),
    );
  const style = { gridTemplateColumns: `repeat(${columns.length - 1}, auto) minmax(0, 1fr)` };
  return (
    rows.length > 0 && [
      h("h2", title),
      h(
        "div.table.worded",
        { style },
        line(columns, "div.tr.th"),
        rows.map((row) => line(row)),
      ),
    ]
  );
}

/** It opens an episode's whole message, the command that repeats it, and what it printed. */
function outputButton(episode) {
  const show = async () => {
    const output = h("pre.output", { tabindex: 0 });
    showDialog(`${episode.case}: ${episode.error}`, [
      h("p.message", episode.message),
      command(episode.command),
      h("h3", "output.txt"),
      output,
    ]);
    const { text, fault } = await ask(`${episode.evaluation}/output/${episode.key}`).catch((fault) => ({ fault }));
    fill(
      output,
      text || h("span.faint", fault?.message ?? (text === null ? "The file is gone." : "It printed nothing.")),
    );
    output.scrollTop = output.scrollHeight;
  };
  return button("Output", `The output and the command of ${episode.case}`, show);
}

/** What its evaluation says of a run. */
function episodeStrip(episode) {
  const cause = [episode.node, episode.error].filter(Boolean).join(": ");
  const what = h("span.what", h("span.name", cause), h("span.why", { title: episode.message }, episode.message));
  return h("div.trail.bad", h("strong", episode.case), what, outputButton(episode));
}
