// The time of whatever is still running, by the clock of the server, which may be on another machine.
"use strict";

let serverAheadS = 0;

/** In a saved page, time stands still. */
const pageTime = () => (SAVED ? 0 : performance.now() / 1e3);
const serverTime = () => serverAheadS + pageTime();
const setServerTime = (epochSeconds) => (serverAheadS = epochSeconds - pageTime());
const timeSince = (epochSeconds) => duration(Math.max(0, serverTime() - epochSeconds));

/** The time since a moment, which `updateElapsed` keeps true. */
const elapsed = (epochSeconds) => h("span", { "data-since": epochSeconds }, timeSince(epochSeconds));

function updateElapsed() {
  for (const element of document.querySelectorAll("[data-since]")) fill(element, timeSince(element.dataset.since));
}

/** A killed run says only when it was last alive. */
function runTime({ state, started_at, duration_s }) {
  if (state === "running") return elapsed(started_at);
  return `${state === "killed" ? "at least " : ""}${duration(duration_s)}`;
}
