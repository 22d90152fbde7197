// Statuses. Each has a shape and a word as well as a colour.
"use strict";

const DISC = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13z";
const SQUARE = "M3.5 1.5h9a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2h-9a2 2 0 0 1-2-2v-9a2 2 0 0 1 2-2z";
const CROSS = "M5.4 5.4l5.2 5.2M10.6 5.4l-5.2 5.2";
const TICK = "M5.1 8.2l2 2l3.8-4.2";
const TRIANGLE = "M8 1.4l7 12.8h-14z";

/** From the least grave to the most. */
const MARKS = {
  pending: { word: "not run", tone: "idle", hollow: true, shape: DISC, sign: "" },
  unknown: { word: "ran", tone: "idle", hollow: true, shape: DISC, sign: "M8 8h.01" },
  ok: { word: "ok", tone: "ok", shape: DISC, sign: TICK },
  cancelled: { word: "cancelled", tone: "idle", shape: DISC, sign: "M5 8h6" },
  stopped: { word: "stopped", tone: "idle", shape: SQUARE, sign: "M5 8h6" },
  running: { word: "running", tone: "live", shape: "M3 1.8l11 6.2l-11 6.2z", sign: "" },
  paused: { word: "paused", tone: "live", shape: DISC, sign: "M6.3 5.4v5.2M9.7 5.4v5.2" },
  warning: { word: "warning", tone: "warn", shape: TRIANGLE, sign: "M8 6v3.4M8 12h.01" },
  retried: { word: "ok after a retry", tone: "warn", shape: DISC, sign: TICK },
  check: { word: "checkpoint failed", tone: "warn", shape: TRIANGLE, sign: "M8 6v3.4M8 12h.01" },
  caught: { word: "error, caught", tone: "bad", hollow: true, shape: SQUARE, sign: CROSS },
  chose: { word: "led to failure", tone: "bad", shape: DISC, sign: "M4.8 8h6M8.4 5.4l2.6 2.6l-2.6 2.6" },
  timeout: { word: "timed out", tone: "bad", shape: DISC, sign: "M8 4.6v3.6l2.3 1.5" },
  killed: { word: "killed", tone: "bad", shape: "M8 .6l7.4 7.4l-7.4 7.4l-7.4-7.4z", sign: "M8 4.8v3.6M8 11h.01" },
  error: { word: "error", tone: "bad", shape: SQUARE, sign: CROSS },
};
const GRAVITY = Object.fromEntries(Object.keys(MARKS).map((mark, index) => [mark, index]));

/** Those of a visit whose edges are followed. */
const WENT_ON = ["ok", "retried", "check", "chose", "unknown"];

const RUN_STATES = {
  succeeded: ["ok", "Succeeded"],
  failed: ["error", "Failed"],
  running: ["running", "Running"],
  killed: ["killed", "Killed"],
  stopped: ["stopped", "Stopped"],
  evaluation: ["unknown", "Evaluation"],
  unreadable: ["warning", "Unreadable"],
  unread: ["pending", "Reading"],
  finished: ["unknown", "Finished"],
  graph: ["pending", "Not run"],
};

const gravest = (marks) => least(marks, (mark) => -GRAVITY[mark]) ?? "pending";
const isTrouble = (mark) => GRAVITY[mark] >= GRAVITY.warning;

function markIcon(mark, options = {}) {
  const { word, tone, hollow, shape, sign } = MARKS[mark];
  const classes = `${tone} ${hollow ? "hollow" : ""}`;
  return svg(
    "svg.mark",
    { viewBox: "0 0 16 16", width: 15, height: 15, role: "img", "aria-label": word, class: classes, ...options },
    svg("path.shape", { d: shape }),
    sign && svg("path.sign", { d: sign }),
  );
}

function pill(mark, word = MARKS[mark].word) {
  return h("span.pill", { class: MARKS[mark].tone }, markIcon(mark, { "aria-hidden": "true" }), word);
}

function statePill({ state, signal, episode, is_paused }) {
  if (is_paused) return pill("paused", "Paused");
  if (episode && state === "succeeded") return pill("error", "Failed its evaluation");
  const [mark, word] = RUN_STATES[state];
  return pill(mark, signal ? `${word} by ${signal}` : word);
}
