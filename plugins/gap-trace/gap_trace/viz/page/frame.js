// What surrounds every page: the top bar, dialogs, the theme and the dividers between panes.
"use strict";

const KEYS = [
  ["j k ↓ ↑", "Next and previous visit"],
  ["→ ←", "Into and out of a subgraph or a Send"],
  ["n p", "Next and previous problem, difference or finding"],
  ["] [", "Next and previous visit of the same node"],
  ["/", "Filter the list"],
  ["i", "Go to the inspector; Esc comes back"],
  ["c", "Compare with another run or visit"],
  ["r", "The commands that resume or replay from the visit"],
  ["l", "Follow a run in progress"],
  ["o f", "Open all subgraphs; fit the graph"],
  ["+ - z 0", "Zoom the timeline in, out, to the visit, to the run"],
  ["t", "Light or dark"],
];

function showDialog(title, content) {
  const close = () => dialog.close();
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove(), onclick: (event) => event.target === dialog && close() },
    h("header.bar", h("h2", title), h("span.spacer"), button("✕", "Close (Esc)", close)),
    h("div.content", content),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

function showHelp() {
  const keys = KEYS.map(([names, what]) => [
    h(
      "dt",
      names.split(" ").map((name) => h("kbd", name)),
    ),
    h("dd", what),
  ]);
  const marks = Object.keys(MARKS).filter((mark) => mark !== "warning" && mark !== "unknown");
  showDialog("Keys and marks", [
    h("dl.keys", keys),
    h(
      "div.choices",
      marks.map((mark) => pill(mark)),
    ),
  ]);
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  dispatchEvent(new Event("themechange"));
}

const toggleTheme = () => setTheme(document.documentElement.dataset.theme !== "dark");

const crumb = (label, place) => [h("a", { href: linkTo(place) }, label), h("span.faint", "/")];

function topBar(home, content, actions) {
  return h(
    "header.top",
    h("a.brand", { href: "#" }, "gap", h("span", " viz")),
    home.folder && content && crumb("Runs", {}),
    content,
    h("div.tools", actions, button("◐", "Light or dark (t)", toggleTheme), button("?", "Keys and marks (?)", showHelp)),
  );
}

/** A strip that steps through problems or differences. `items[at]` is the one selected, and else it shows `usual`. */
function trail({ items, at, usual = items[0], noun, titleOf, describe, pick, toneOf, remark }) {
  const item = items[at] ?? usual;
  const title = at > 0 ? `${noun} ${count(at + 1)}` : `First ${noun.toLowerCase()}`;
  const step = (by) => pick(items[at < 0 ? (by > 0 ? 0 : items.length - 1) : (at + by + items.length) % items.length]);
  const listAll = () => {
    const row = (each) => button(describe(each), null, () => (dialog.close(), pick(each)), { class: "row" });
    const dialog = showDialog(count(items.length, noun.toLowerCase()), h("div.menu", paged(items, row)));
  };
  const element = h(
    "div.trail",
    { class: toneOf(item), role: "status" },
    h("strong", titleOf?.(item) || title),
    button(describe(item), null, () => pick(item), { class: "plain what", "data-key": "what" }),
    remark,
    items.length > 1 && [
      button(`All ${count(items.length)}`, null, listAll),
      button("‹", `Previous ${noun.toLowerCase()} (p)`, () => step(-1)),
      button("›", `Next ${noun.toLowerCase()} (n)`, () => step(1)),
    ],
  );
  return { element, step };
}

/** A handle that sizes `pane`, which lies after it (`sign` -1) or before it (1). */
function divider(pane, dimension, sign) {
  const resize = (px) => {
    pane.style[dimension] = `${Math.max(90, pane.getBoundingClientRect()[dimension] + sign * px)}px`;
    pane.classList.add("sized");
  };
  const element = h("div.divider", { class: dimension });
  onDrag(element, (dx, dy) => resize(dimension === "width" ? dx : dy));
  return element;
}
