// A script's listing, and an error's traceback.
"use strict";

const FRAME_LINE = /^[ |]*File "(.*)", line (\d+)/;

/** The innermost line of `script` in a traceback. */
function failingLine(traceback, script) {
  const tail = `/${script.replace(/^\.\//, "")}`;
  const frames = traceback.split("\n").map((line) => FRAME_LINE.exec(line));
  return Number(frames.findLast((frame) => frame && `/${frame[1]}`.endsWith(tail))?.[2] ?? 0);
}

/** `line` is where the code raised, or else only where it was when it was stopped. */
function listing(lines, { line, isFault }, first = 1, last = lines.length) {
  const row = (pieces, index) =>
    h(
      "div.line",
      { "data-number": first + index, class: first + index === line && (isFault ? "marked" : "reached") },
      pieces.map(([style, text]) => (style ? h("span", { class: style }, text) : text)),
    );
  return h("div.code", { tabindex: 0 }, h("div.lines", paged(lines.slice(first - 1, last), row, 1000)));
}

/** The runtime's own frames are faint, so that the user's stand out. */
function tracebackOf(text) {
  let isRuntime = false;
  const line = (content) => {
    const frame = FRAME_LINE.exec(content);
    if (frame || !content.startsWith("    "))
      isRuntime = Boolean(frame) && /\/gap_\w+\/(\w+\/){0,2}\w+\.py$/.test(frame[1]);
    return h("div", { class: isRuntime && "faint" }, content || " ");
  };
  return h("div.traceback", paged(text.trimEnd().split("\n"), line, 1000));
}
