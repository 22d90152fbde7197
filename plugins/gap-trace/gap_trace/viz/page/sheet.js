// A page that is one scrolling list. It is kept while a run is on show, so that Back comes to the same place.
"use strict";

class Sheet {
  top = h("div");
  sheet = h("div.sheet");
  element = h("main.page", this.top, this.sheet);
  #place;

  constructor(home) {
    this.home = home;
  }

  leave() {
    this.#place = { scrollTop: this.sheet.scrollTop, focused: document.activeElement };
  }

  comeBack() {
    this.#place?.focused.focus({ preventScroll: true });
    this.sheet.scrollTop = this.#place?.scrollTop ?? 0;
  }

  #step(by) {
    const rows = [...this.sheet.querySelectorAll("a.tr, .episode a")];
    rows[clamp(rows.indexOf(document.activeElement) + by, 0, rows.length - 1)]?.focus();
  }

  get keys() {
    const [next, previous] = [1, -1].map((by) => () => this.#step(by));
    const filter = () => this.sheet.querySelector("input")?.select();
    return { j: next, ArrowDown: next, k: previous, ArrowUp: previous, "/": filter, Escape: () => this.#step(0) };
  }
}
