// The parts of a visit's report. The inspector stacks them, and a comparison sets two of each side by side.
"use strict";

/** All that the sections need to know of a visit. `kept` holds what they made for it before. */
async function reportOn(run, visit, kept = new Map()) {
  const [details, node] = await Promise.all([
    ask(`${run.id}/visit/${visit.id}`).catch((fault) => ({ fault: fault.message, notes: [], calls: [], reads: [] })),
    run.written(visit.box),
  ]);
  const line = details.error && node.source ? failingLine(details.error.traceback, visit.box.detail) : 0;
  return { run, visit, node, line, kept, ...details };
}

/** Each is a title, a function from a report to its content, and whether it starts open. */
const SECTIONS = [
  ["", troubleOf, true],
  ["", pauseOf, true],
  ["Attempts", attemptsOf, true],
  ["Checkpoints", checkpointsOf, true],
  ["Motion", motionsOf, true],
  ["Steps", stepsInside, true],
  ["Inputs", (report) => (hasContent(report.inputs) ? ownValue(report, "inputs") : unreadInputs(report)), true],
  ["Request", (report) => hasContent(report.request) && ownValue(report, "request"), true],
  ["Output", (report) => report.output && ownValue(report, "output"), true],
  ["Tool calls", callsOf, true],
  ["Runs that it started", childRunsOf, true],
  ["Stream reads", readsOf, true],
  [
    "Notes",
    ({ notes, kept }) =>
      notesOf(
        notes.filter((note) => !hasOwnSection(note)),
        kept,
      ),
    true,
  ],
  ["Source", sourceOf, false],
  ["As written", ({ node, kept }) => node.written && keep(kept, "written", () => tree(node.written, 4)), false],
];

const hasOwnSection = (note) =>
  isCheckpoint(note) || isMotion(note) || ["child_run", "attempt", "pause"].includes(note.kind);

/** Where something went wrong, the scene comes before the values. */
function sectionsFor(...visits) {
  const at = visits.some((visit) => visit?.why) ? 5 : 9;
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

const hasContent = (value) => value && (value.fault || Object.keys(value.data ?? {}).length > 0);

function valueOf(run, value) {
  if (value.fault) return callout("warning", "It cannot be shown", h("p.message", value.fault));
  return [gallery(run, value.pictures), tree(value.data, value.pictures.length ? 1 : 2)];
}

const ownValue = (report, name) => keep(report.kept, name, () => valueOf(report.run, report[name]));

/** The inputs of a visit that failed as they were read. */
function unreadInputs({ run, unread }) {
  const row = ({ name, reference, visit, reached, is_whole, data }) => {
    const source = run.byId.get(visit);
    const remark = source
      ? [
          !is_whole && ["leads only as far as ", h("code", reached), ", "],
          "from ",
          visitLink(run, source, pathOf(source)),
        ]
      : "has no value in the trace";
    return h(
      "div.reference",
      h("p", h("code", `${name} ← ${reference}`), " ", h("span.faint", remark)),
      source && tree(data),
    );
  };
  const isLiteral = ([, value]) => value?.$ref === undefined;
  const literals = Object.entries(unread?.written ?? {}).filter(isLiteral);
  return (
    unread && [
      h("p.faint", "The trace does not hold them. These are as written, with what each reference leads to."),
      literals.length > 0 && tree(Object.fromEntries(literals)),
      unread.references.map(row),
    ]
  );
}

function callout(mark, title, ...body) {
  return h("div.callout", { class: MARKS[mark].tone }, h("div.title", markIcon(mark), h("strong", title)), body);
}

function failureCallout(mark, error, ...more) {
  const traceback = error.traceback && fold("Traceback", () => tracebackOf(error.traceback));
  const title = error.signal ? `Stopped by ${error.signal}` : error.type;
  return callout(mark, title, error.message !== error.type && h("p.message", error.message), more, traceback);
}

function troubleOf(report) {
  const { run, visit, error, fault, node, line, kept } = report;
  const isFault = error?.mark === "error";
  const excerpt = line > 0 && [
    h(
      "p.faint",
      !isFault && "It was at ",
      `${visit.box.detail}, line ${line}`,
      run.scripts_are_live && ", as the file is now",
    ),
    listing(node.source, { line, isFault }, Math.max(1, line - 3), line + 2),
  ];
  const catcher = visit.mark === "caught" && ancestors(visit).findLast((above) => WENT_ON.includes(above.mark));
  const caught =
    catcher &&
    h(
      "p",
      `Caught by ${catcher.label}`,
      catcher.attempts ? ", which tried again" : catcher.route && `, which left by “${catcher.route}”`,
      ".",
    );
  const parts = [
    error &&
      keep(kept, `error ${visit.mark}`, () => failureCallout(visit.mark, error, caught, wayOnOf(report), excerpt)),
    !error &&
      visit.why &&
      !["check", "retried"].includes(visit.mark) &&
      callout(visit.mark, visit.why, wayOnOf(report)),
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

function seenBy({ run, visit, seen, kept }) {
  const seer = run.byId.get(seen?.visit);
  if (!seer) return null;
  const link = visitLink(run, seer, pathOf(seer));
  const when =
    seen.at < visit.start
      ? `${duration(visit.start - seen.at)} before this began`
      : `${duration(seen.at - visit.start)} into this visit`;
  const taker = seen.stream ? ["by the stream ", h("code", seen.stream), ", "] : seer !== visit && ["by ", link, ", "];
  const origin =
    seen.at === null
      ? ["Given to ", link, ". The trace does not say when they were taken."]
      : ["Taken ", taker, `${when}.`];
  return [
    keep(kept, `seen ${seen.pictures[0]?.key}`, () => gallery(run, seen.pictures)),
    h("p.faint", !seen.pictures.length && "They are among its own values. ", origin),
  ];
}

function visitLink(run, visit, ...content) {
  return h("a", { href: linkTo({ run: run.id, visit: visit.address }) }, content);
}

function stepsInside({ run, visit, kept }) {
  const row = (child) => build(visitLink(run, child), ["row"], [{ "data-key": child.address }, stepCells(child)]);
  const options = { pinned: (index) => index === visit.children.length - 1, memory: keep(kept, "steps", Object) };
  return visit.children.length > 0 && paged(visit.children, row, 50, options);
}

/** One line about a visit. */
function stepCells(visit, name = [h("span.name", visit.label), passTag(visit)]) {
  return [
    markIcon(visit.mark),
    name,
    visit.attempts && h("span.route", count(visit.attempts, "attempt")),
    winnerOf(visit) && h("span.route", `won by ${winnerOf(visit).label}`),
    visit.route !== undefined && h("span.route", `→ ${visit.route}`),
    visit.within && !isTrouble(visit.mark) && markIcon(visit.within),
    h("span.time", visitTime(visit)),
  ];
}

const pathCells = (visit) => stepCells(visit, h("span.name", { title: pathOf(visit) }, pathOf(visit)));

function childRunsOf({ child_runs = [] }) {
  const row = ({ workflow, trace, run }) =>
    run && !SAVED
      ? h("a.row", { href: linkTo({ run }) }, h("span.name", workflow))
      : h("div.row", h("span.name", workflow), h("span.faint", trace ?? "not traced"));
  return child_runs.length > 0 && paged(child_runs, row, 20);
}

function sourceOf({ run, node, line, error }) {
  const caveat =
    run.scripts_are_live && h("p.faint", "This is the file as it is now. It may have changed since the run.");
  return node.source && [caveat, listing(node.source, { line, isFault: error?.mark === "error" })];
}

function notesOf(notes, kept = new Map()) {
  const row = (note, index) => keep(kept, `note ${index}`, () => h("div", h("h4", String(note.kind)), tree(note.data)));
  return notes.length > 0 && paged(notes, row, 20, { memory: keep(kept, "notes", Object) });
}
