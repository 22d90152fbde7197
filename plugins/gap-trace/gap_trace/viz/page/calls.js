// A visit's tool calls and stream reads. Their values are asked for only when they are opened.
"use strict";

function lateValue(run, visit, slot) {
  const element = h("div");
  const show = ({ value }) => fill(element, value ? valueOf(run, value) : h("p.faint", "The trace does not hold it."));
  ask(`${run.id}/visit/${visit.id}/${slot}`).then(show, (fault) => fill(element, h("p.faint", fault.message)));
  return element;
}

function item(summary, makeBody, open) {
  return Object.assign(fold(summary, makeBody, open), { className: "item" });
}

/** The one that a visit ended on matters most, so neither that nor an open one is ever behind "Show more". */
function itemList(kept, name, items, row, size) {
  const pinned = (index) => index === items.length - 1 || kept.get(`${name} ${index}`)?.open;
  return items.length > 0 && paged(items, row, size, { pinned, memory: keep(kept, name, Object) });
}

function callsOf(report) {
  const { run, visit, calls, kept } = report;
  const row = (call, index) => {
    const unfinished = call.start !== null && call.end === null;
    const mark =
      call.error?.mark ??
      (unfinished ? (isAtWork(visit) ? "running" : run.state === "killed" ? "killed" : "cancelled") : "ok");
    const before = kept.get(`call ${index}`);
    if (before?.dataset.mark === mark) return before;
    const took =
      mark === "running" ? elapsed(run.started_at + call.start) : duration(call.end && call.end - call.start);
    const summary = [
      markIcon(mark),
      h("span.name", String(call.tool)),
      passTag({ attempt: attemptAt(report, call.start) }),
      call.recovery && h("span.tag", "recovery"),
      h("span.time", took),
    ];
    const body = () => [
      call.error && failureCallout(mark, call.error),
      [h("h4", "Request"), keep(kept, `request ${index}`, () => lateValue(run, visit, `calls.${index}.request`))],
      mark === "ok" && [h("h4", "Response"), lateValue(run, visit, `calls.${index}.response`)],
    ];
    const endedOnIt = !["ok", "running"].includes(mark) && index === calls.length - 1;
    const element = item(summary, body, before?.open || endedOnIt);
    element.dataset.mark = mark;
    element.firstChild.dataset.key = `call ${index}`;
    kept.set(`call ${index}`, element);
    return element;
  };
  return itemList(kept, "call", calls, row, 20);
}

function readsOf({ run, visit, reads, kept }) {
  const summary = (read) => [
    h("span.name", String(read.stream)),
    read.age_s > 0 && h("span.route", `${duration(read.age_s)} old`),
    h("span.time", read.at !== null && `at ${duration(read.at)}`),
  ];
  const row = (read, index) =>
    keep(kept, `read ${index}`, () => item(summary(read), () => lateValue(run, visit, `reads.${index}`)));
  return itemList(kept, "read", reads, row, 10);
}
