// Making elements and wording numbers. Every string becomes a text node, never markup.
"use strict";

function build(element, classes, parts) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const hasOptions = parts[0]?.constructor === Object;
  for (const [name, value] of Object.entries(hasOptions ? parts.shift() : {})) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "class") element.classList.add(...value.split(" ").filter(Boolean));
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, parts);
}

/** Replace an element's children. Lists are flattened, and null, false and "" left out. */
function fill(element, ...children) {
  const focused = element.isConnected && element.contains(document.activeElement) && document.activeElement;
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) fragment.append(child);
  element.replaceChildren(fragment);
  if (focused && focused !== element) refocus(element, focused);
  return element;
}

const FOCUSABLE = "a[href], button, input, summary, [tabindex]";

/** Give the focus back to a control, or else to the one that has taken its place. */
function refocus(container, old) {
  const nameOf = (control) => control.dataset.key ?? control.getAttribute("title") ?? control.textContent;
  const heir = () => [...container.querySelectorAll(FOCUSABLE)].find((control) => nameOf(control) === nameOf(old));
  const target = old.isConnected ? old : (heir() ?? container.closest(FOCUSABLE));
  target?.focus({ preventScroll: true });
}

/** What was made under this key before, with all that the user has opened in it. */
function keep(kept, key, make) {
  if (!kept.has(key)) kept.set(key, make());
  return kept.get(key);
}

/** `h("div.row", {onclick}, children...)` */
function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, parts);
}

function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

function button(label, title, onclick, options = {}) {
  const isSymbol = typeof label === "string" && label.length < 2;
  return h("button", { type: "button", title, "aria-label": isSymbol && title, onclick, ...options }, label);
}

/** A disclosure whose body is made when it first opens. */
function fold(summary, makeBody, open = false) {
  const element = h("details", { open }, h("summary", summary));
  const make = () => element.open && element.children.length === 1 && element.append(h("div.body", makeBody()));
  element.addEventListener("toggle", make);
  make();
  return element;
}

/**
 * Rows for a list of any length: a page of them, and a button for more. Those that are `pinned` are never behind it.
 * `memory` is an object in which it notes how many are on show, for a list that is made again.
 */
function paged(items, row, size = 50, { pinned, memory = {} } = {}) {
  const rowsFrom = (from) => {
    const to = (memory.shown = Math.max(memory.shown ?? 0, 2 * from + size));
    const rows = items.slice(from, to).map((item, index) => row(item, from + index));
    const later = pinned
      ? items.flatMap((item, index) => (index >= to && pinned(index) ? [row(item, index)] : []))
      : [];
    const left = items.length - to - later.length;
    const showMore = () => {
      const before = more.previousSibling;
      for (const each of later) each.remove();
      more.replaceWith(fill(new DocumentFragment(), rowsFrom(to)));
      const first = before.nextElementSibling;
      (first.querySelector(FOCUSABLE) ?? Object.assign(first, { tabIndex: first.tabIndex })).focus();
    };
    const more = button(`Show more (${count(left)} left)`, null, showMore, { class: "more" });
    return [rows, left > 0 && more, later];
  };
  return rowsFrom(0);
}

function filterBox(label, placeholder, oninput, options = {}) {
  return h("input", { type: "search", placeholder, "aria-label": label, oninput, ...options });
}

/** A test of whether some texts hold, between them, every word in a filter box. */
function matcherOf(box) {
  const words = box.value.toLowerCase().split(" ").filter(Boolean);
  return (...texts) => words.every((word) => texts.join(" ").toLowerCase().includes(word));
}

/** A command, and a button that copies it. */
function command(text) {
  return h(
    "div.command",
    h("code", text),
    copyButton("Copy", () => text),
  );
}

function copyButton(label, textOf) {
  const copy = async ({ currentTarget }) => {
    await navigator.clipboard.writeText(textOf());
    fill(currentTarget, "Copied");
  };
  return navigator.clipboard && button(label, null, copy);
}

function notice(title, ...text) {
  return h("div.notice", h("strong", title), text.length > 0 && h("p", text));
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const count = (n, noun) => String(n).replace(/\B(?=(\d{3})+$)/g, ",") + (noun ? ` ${noun}${n === 1 ? "" : "s"}` : "");
const rounded = (number, digits = 3) => String(Number(number.toPrecision(digits)));

function duration(seconds) {
  if (seconds === null || seconds === undefined) return "";
  if (seconds < 0.0009995) return `${Math.round(seconds * 1e6)} µs`;
  if (seconds < 0.9995) return `${rounded(seconds * 1e3)} ms`;
  if (seconds < 120) return `${rounded(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 120) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function dateOf(epochSeconds) {
  if (!epochSeconds) return "";
  const local = new Date(epochSeconds * 1e3 - new Date(epochSeconds * 1e3).getTimezoneOffset() * 60e3);
  return local.toJSON()?.slice(0, 19).replace("T", " ") ?? "";
}

function pushTo(map, key, item) {
  if (map.has(key)) map.get(key).push(item);
  else map.set(key, [item]);
}

/** The item with the least `cost`. */
function least(items, cost) {
  return items.reduce((best, item) => (best === undefined || cost(item) < cost(best) ? item : best), undefined);
}

/** Call `moved(dx, dy)` as the pointer drags, and `clicked(event)` if it hardly moved. */
function onDrag(element, moved, clicked) {
  element.addEventListener("pointerdown", (down) => {
    if (down.button) return;
    const listening = new AbortController();
    let last = down;
    const move = (event) => {
      if (last === down && Math.hypot(event.x - down.x, event.y - down.y) < 4) return;
      moved(event.x - last.x, event.y - last.y);
      last = event;
    };
    const release = (event) => {
      listening.abort();
      if (last === down && event.type === "pointerup") clicked?.(down);
    };
    addEventListener("pointermove", move, { signal: listening.signal });
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, release, { signal: listening.signal });
  });
}
