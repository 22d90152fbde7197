// What retries, breakpoints and races add to a visit's report, and the commands that go on from it.
"use strict";

const notesAbout = (kind, notes) => notes.filter((note) => note.kind === kind && isBranch(note.data));

/** The number of the attempt that was under way at a time in the run, if there were several. */
function attemptAt({ run, visit, notes }, time) {
  const failed = notesAbout("attempt", notes).filter((note) => note.data.error);
  const wasRetried = visit.attempts || (failed.length > 0 && isAtWork(visit));
  return wasRetried && failed.filter((note) => note.at - run.started_at < time).length + 1;
}

function attemptsOf({ visit, notes }) {
  const attempts = notesAbout("attempt", notes);
  const row = ({ data, at }) =>
    h(
      "div.attempt",
      markIcon(data.error ? (data === attempts.at(-1).data && visit.why ? visit.mark : "caught") : "ok"),
      h("strong", `${data.attempt} of ${data.attempts}`),
      h("span.message", String(data.error ?? "It succeeded.")),
      h("span.time", `ended after ${duration(at - visit.startedAt)}`),
    );
  return (
    attempts.some((note) => note.data.error) && paged(attempts, row, 10, { pinned: (at) => at === attempts.length - 1 })
  );
}

const PAUSE_ENDS = {
  continue: "continued",
  step: "stepped",
  pdb: "entered with pdb",
  stop: "stopped",
};

function pauseOf({ visit, notes }) {
  const [began, ended] = notesAbout("pause", notes);
  if (!began) return null;
  if (visit.mark === "paused") {
    const advice = h("p", "It has not begun, and the arm is still. Answer where the run was started.");
    return callout("paused", ["Paused for ", elapsed(began.at)], advice);
  }
  if (!ended) return callout("cancelled", "It was paused before it began, and the run ended there");
  const { action, changed } = ended.data;
  return callout(
    "paused",
    `Paused for ${duration(ended.at - began.at)} before it began, and then ${PAUSE_ENDS[action] ?? action}`,
    Object.keys(changed ?? {}).length > 0 && [h("p", "It got these in place of the inputs below:"), tree(changed)],
  );
}

/** For the visit that ended a run, the routes that led on from it to a failure end. */
function wayOnOf({ run, visit }) {
  const step = (each, index) => [
    index > 0 && ", then ",
    visitLink(run, each, pathOf(each)),
    each.route && ` (“${each.route}”)`,
  ];
  return visit === run.endedBy && run.wayOn.length > 0 && h("p", "The run went on to ", run.wayOn.map(step), ".");
}

async function showCommands(run, visit) {
  if (!visit) return;
  const body = h("div.ways", h("p.faint", "Reading the trace…"));
  showDialog(`Run from ${pathOf(visit)}`, body);
  const way = ([words, text]) => h("div", h("p", words), text && command(text));
  const show = ({ ways, folder }) =>
    fill(body, ways.map(way), ways.some(([, text]) => text) && h("p.faint", "Run these in ", h("code", folder)));
  await ask(`${run.id}/commands/${visit.id}`).then(show, (fault) => fill(body, h("p", fault.message)));
}
