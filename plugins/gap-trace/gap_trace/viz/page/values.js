// JSON as a tree. What is small stands on one line, and what is large opens on demand.
"use strict";

const isBranch = (value) => value !== null && typeof value === "object";
const entriesOf = (value) => (Array.isArray(value) ? [...value.entries()] : Object.entries(value));
const LONGEST_LEAF = 400;

/** A number's text. A long one is cut and marked, never rounded, so that each digit on show is the number's own. */
function cutDigits(text, digits) {
  const [, whole, fraction = "", exponent] = /^(-?\d+)(?:\.(\d+))?(e[-+]?\d+)?$/.exec(text) ?? [];
  const before = Number(whole) ? whole.replace("-", "").length : -/^0*/.exec(fraction)[0].length;
  const decimals = Math.max(digits - before, 3);
  return fraction.length <= decimals + 2 ? text : `${whole}.${fraction.slice(0, decimals)}…${exponent ?? ""}`;
}

function numberLeaf(text, digits) {
  const cut = cutDigits(text, digits);
  if (cut === text) return h("span.number", text);
  return h("span.number", { title: text, onclick: ({ target }) => fill(target, text) }, cut);
}

function leaf(value, digits = 5) {
  if (typeof value === "number") return numberLeaf(String(value), digits);
  if (typeof value !== "string") return h(typeof value === "bigint" ? "span.number" : "span.keyword", String(value));
  const array = /^<ndarray shape=\(([\d, ]*?),?\) dtype=(\w+)>$/.exec(value);
  if (array) return h("span.array", `${array[2]}[${array[1].replaceAll(", ", "×")}]`);
  if (value.length <= LONGEST_LEAF) return h("span.string", `"${value}"`);
  const whole = button("Show all", null, () => fill(element, `"${value}"`), { class: "more" });
  const element = h("span.string", `"${shorten(value, LONGEST_LEAF)}"`, whole);
  return element;
}

function fitsOnALine(value) {
  if (!isBranch(value)) return true;
  const items = Object.values(value);
  const isShort = (item) => !isBranch(item) && String(item).length < 40;
  return items.length <= (Array.isArray(value) ? 9 : 4) && items.every(isShort);
}

function sizeOf(value) {
  return Array.isArray(value) ? count(value.length, "item") : shorten(Object.keys(value).join(", "), 60);
}

function inline(value, digits) {
  if (!isBranch(value)) return leaf(value, digits);
  if (!fitsOnALine(value)) return h("span.faint", sizeOf(value));
  const isList = Array.isArray(value);
  const parts = entriesOf(value).map(([key, item], index) => [
    index > 0 && ", ",
    h("span.together", !isList && `${key} `, leaf(item, 4)),
  ]);
  return h("span.inline", isList ? "[" : "{", parts, isList ? "]" : "}");
}

function tree(value, levelsOpen = 2) {
  if (!isBranch(value)) return h("div.tree", leaf(value));
  const entries = entriesOf(value);
  if (!entries.length) return h("div.tree.faint", Array.isArray(value) ? "[]" : "{}");
  const row = ([key, item]) => {
    const name = h("span.key", String(key));
    if (fitsOnALine(item)) return h("div.entry", name, inline(item));
    const open = levelsOpen > 0 && entries.length <= 12 && Object.keys(item).length <= 8;
    return fold(
      [name, h("span.size", sizeOf(item))],
      () => tree(item, levelsOpen - (Array.isArray(item) ? 2 : 1)),
      open,
    );
  };
  return h("div.tree", paged(entries, row));
}

/** An array's `rows`, each beside its index. */
function numberTable(rows, size) {
  const row = (cells, index) =>
    h(
      "tr",
      h("th", index),
      cells.map((cell) => h("td", numberLeaf(cell, 4))),
    );
  return h("div.numbers", { tabindex: 0 }, h("table", paged(rows, row, size)));
}
