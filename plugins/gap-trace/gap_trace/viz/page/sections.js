// The parts of a visit's report. The inspector stacks them, and a comparison sets two of each side by side.
"use strict";

/** All that the sections need to know of a visit. */
async function reportOn(run, visit) {
  const [details, node] = await Promise.all([
    ask(`${run.id}/visit/${visit.id}`).catch((fault) => ({ fault: fault.message, notes: [], calls: [], reads: [] })),
    run.written(visit.box),
  ]);
  const line = details.error && node.source ? failingLine(details.error.traceback, visit.box.detail) : 0;
  return { run, visit, node, line, ...details };
}

/** Each is a title, a function from a report to its content, and whether it starts open. */
const SECTIONS = [
  ["", troubleOf, true],
  ["Checkpoints", checkpointsOf, true],
  ["Steps", stepsInside, true],
  ["Inputs", ({ run, inputs }) => hasContent(inputs) && valueOf(run, inputs), true],
  ["Request", ({ run, request }) => hasContent(request) && valueOf(run, request), true],
  ["Output", ({ run, output }) => output && valueOf(run, output), true],
  ["Tool calls", callsOf, true],
  ["Runs that it started", childRunsOf, true],
  ["Stream reads", readsOf, true],
  ["Notes", ({ notes }) => notesOf(notes.filter((note) => !isCheckpoint(note) && note.kind !== "child_run")), true],
  ["Source", sourceOf, false],
  ["As written", ({ node }) => node.written && tree(node.written, 4), false],
];

/** Where something went wrong, the scene comes before the values. */
function sectionsFor(...visits) {
  const at = visits.some((visit) => visit?.why) ? 2 : 6;
  return SECTIONS.toSpliced(at, 0, ["Last camera frames", seenBy, true]);
}

/** What the user opened or closed stays so from one visit to the next. */
const sectionIsOpen = new Map();

function section(title, content, open = true) {
  if (!title) return h("div.section", content);
  const element = fold(h("h3", title), () => content, sectionIsOpen.get(title) ?? open);
  element.firstChild.addEventListener("click", () => sectionIsOpen.set(title, !element.open));
  return Object.assign(element, { className: "section" });
}

const hasContent = (value) => value && Object.keys(value.data ?? {}).length > 0;

function valueOf(run, value) {
  return [gallery(run, value.pictures), tree(value.data, value.pictures.length ? 1 : 2)];
}

function callout(mark, title, ...body) {
  return h("div.callout", { class: MARKS[mark].tone }, h("div.title", markIcon(mark), h("strong", title)), body);
}

function failureCallout(mark, error, ...more) {
  const traceback = error.traceback && fold("Traceback", () => tracebackOf(error.traceback));
  return callout(mark, error.type, h("p.message", error.message), more, traceback);
}

function troubleOf({ run, visit, error, fault, node, line }) {
  const excerpt = line > 0 && [
    h("p.faint", `${visit.box.detail}, line ${line}`, run.scripts_are_live && ", as the file is now"),
    listing(node.source, line, Math.max(1, line - 3), line + 2),
  ];
  const catcher = visit.mark === "caught" && ancestors(visit).findLast((above) => !above.why || above.mark === "check");
  const caught =
    catcher && h("p", `Caught by ${catcher.label}`, catcher.route && `, which left by “${catcher.route}”`, ".");
  const parts = [
    error && failureCallout(visit.mark, error, caught, excerpt),
    !error && visit.why && visit.mark !== "check" && callout(visit.mark, visit.why),
    fault && callout("warning", "Its values cannot be shown", h("p.message", fault)),
  ];
  return parts.some(Boolean) && parts;
}

const isCheckpoint = (note) => note.kind === "checkpoint" && isBranch(note.data);

function checkpointsOf({ notes }) {
  const row = ({ data }) => {
    const [mark, word] = data.passed
      ? ["ok", "passed"]
      : data.evaluated
        ? ["check", "failed"]
        : ["pending", "was not evaluated"];
    const explanations = [data.rationale, data.eval_error].filter(Boolean).map((text) => h("p.message", String(text)));
    const diagnostics = Object.keys(data.diagnostics ?? {}).length > 0 && tree(data.diagnostics);
    return callout(mark, `“${data.name}” ${word}`, explanations, diagnostics);
  };
  return notes.some(isCheckpoint) && notes.filter(isCheckpoint).map(row);
}

function seenBy({ run, visit, seen }) {
  const seer = run.byId.get(seen?.visit);
  if (!seer) return null;
  const when =
    seen.at < visit.start
      ? `${duration(visit.start - seen.at)} before this began`
      : `${duration(seen.at - visit.start)} into this visit`;
  return [
    gallery(run, seen.pictures),
    h("p.faint", "Recorded ", seer !== visit && ["by ", visitLink(run, seer, pathOf(seer)), ", "], `${when}.`),
  ];
}

/** The value of a call or a read, which is asked for only when it is opened. */
function lateValue(run, visit, slot) {
  const element = h("div");
  const show = ({ value }) => fill(element, value ? valueOf(run, value) : h("p.faint", "The trace does not hold it."));
  ask(`${run.id}/visit/${visit.id}/${slot}`).then(show, (fault) => fill(element, h("p.faint", fault.message)));
  return element;
}

function visitLink(run, visit, ...content) {
  return h("a", { href: linkTo({ run: run.id, visit: visit.address }) }, content);
}

function stepsInside({ run, visit }) {
  const row = (child) => build(visitLink(run, child), ["row"], stepCells(child));
  return visit.children.length > 0 && paged(visit.children, row);
}

/** One line about a visit. */
function stepCells(visit) {
  return [
    markIcon(visit.mark),
    h("span.name", visit.label),
    visit.route !== undefined && h("span.route", `→ ${visit.route}`),
    visit.within && !isTrouble(visit.mark) && markIcon(visit.within),
    h("span.time", duration(timeOf(visit))),
  ];
}

function callsOf({ run, visit, calls }) {
  const row = (call, index) => {
    const unfinished = call.start !== null && call.end === null;
    const mark = call.error ? "error" : unfinished ? (visit.mark === "running" ? "running" : "killed") : "ok";
    const summary = [
      markIcon(mark),
      h("span.name", String(call.tool)),
      call.recovery && h("span.tag", "recovery"),
      h("span.time", duration(call.end === null ? null : call.end - call.start)),
    ];
    const body = () => [
      call.error && failureCallout("error", call.error),
      [h("h4", "Request"), lateValue(run, visit, `calls.${index}.request`)],
      mark === "ok" && [h("h4", "Response"), lateValue(run, visit, `calls.${index}.response`)],
    ];
    return Object.assign(fold(summary, body, mark !== "ok" && index === calls.length - 1), { className: "item" });
  };
  // The call that a visit ended on is the one that matters most, so it is never behind "Show more".
  return calls.length > 0 && [paged(calls.slice(0, -1), row, 20), row(calls.at(-1), calls.length - 1)];
}

function childRunsOf({ child_runs = [] }) {
  const row = ({ workflow, trace, run }) =>
    run && !SAVED
      ? h("a.row", { href: linkTo({ run }) }, h("span.name", workflow))
      : h("div.row", h("span.name", workflow), h("span.faint", trace ?? "not traced"));
  return child_runs.length > 0 && paged(child_runs, row, 20);
}

function readsOf({ run, visit, reads }) {
  const row = (read, index) => {
    const summary = [
      h("span.name", String(read.stream)),
      read.age_s > 0 && h("span.route", `${duration(read.age_s)} old`),
      h("span.time", read.at !== null && `at ${duration(read.at)}`),
    ];
    const body = () => lateValue(run, visit, `reads.${index}`);
    return Object.assign(fold(summary, body), { className: "item" });
  };
  return reads.length > 0 && [paged(reads.slice(0, -1), row, 10), row(reads.at(-1), reads.length - 1)];
}

function sourceOf({ run, node, line }) {
  const caveat =
    run.scripts_are_live && h("p.faint", "This is the file as it is now. It may have changed since the run.");
  return node.source && [caveat, listing(node.source, line)];
}

function notesOf(notes) {
  return notes.length > 0 && paged(notes, (note) => [h("h4", String(note.kind)), tree(note.data)], 20);
}
