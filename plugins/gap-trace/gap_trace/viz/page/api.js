// Asking questions: of the server, or of the answers that a saved page holds. And the page's own links.
"use strict";

const SAVED = JSON.parse(document.getElementById("answers")?.textContent ?? "null");

async function ask(question) {
  const text = SAVED ? savedAnswer(question) : await servedAnswer(question);
  // A whole number that a double would round, such as a time in nanoseconds, keeps its digits.
  const exact = (key, value, context) =>
    Math.abs(typeof value === "number" && value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(context?.source)
      ? BigInt(context.source)
      : value;
  const answer = JSON.parse(text, /\/(visit|versus|node)\//.test(question) ? exact : undefined);
  if (answer.now) setServerTime(answer.now);
  return answer;
}

function savedAnswer(question) {
  if (!Object.hasOwn(SAVED.questions, question)) throw new Error("This saved page does not hold it.");
  return SAVED.texts[SAVED.questions[question]];
}

async function servedAnswer(question) {
  const response = await fetch(`api/${question}${location.search}`).catch(() => {
    throw new Error("The server has stopped. Start gap viz again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** The place on show: `run`, `visit` or `node`, and when comparing, `vs` and `with`. */
const currentPlace = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function linkTo(place) {
  const given = Object.entries(place).filter(([, value]) => value !== undefined && value !== null);
  return `#${new URLSearchParams(given)}`.replaceAll("%40", "@").replaceAll("%2F", "/");
}

/** A `quiet` move, such as a step by key, leaves no entry for the Back button. */
function go(place, quiet = false) {
  if (quiet) location.replace(linkTo(place));
  else location.hash = linkTo(place);
}
