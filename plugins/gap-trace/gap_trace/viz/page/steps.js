// The list of visits. Only the rows in view exist, so a run of any length scrolls alike.
"use strict";

const ROW_PX = 26;

class LongList {
  items = [];
  selected;
  #rows = h("div.rows");
  #drawn = new Map();

  constructor(label, cells, pick) {
    Object.assign(this, { cells, pick });
    const options = { role: "listbox", "aria-label": label, tabindex: 0, onscroll: () => this.#draw() };
    this.element = h("div.list", options, this.#rows);
    new ResizeObserver(() => this.show(this.items, this.selected, true)).observe(this.element);
  }

  show(items, selected, reveal) {
    if (items !== this.items) this.#drawn.clear();
    Object.assign(this, { items, selected });
    this.#rows.style.height = `${items.length * ROW_PX}px`;
    const { scrollTop, clientHeight } = this.element;
    const top = items.indexOf(selected) * ROW_PX;
    if (reveal && top >= 0 && (top < scrollTop || top + ROW_PX > scrollTop + clientHeight)) {
      this.element.scrollTop = top - clientHeight / 2;
    }
    this.#draw();
  }

  step(by) {
    const next = this.items[clamp(this.items.indexOf(this.selected) + by, 0, this.items.length - 1)];
    if (next) this.pick(next, true);
  }

  #draw() {
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW_PX) - 5);
    const inView = this.items.slice(first, first + Math.ceil(this.element.clientHeight / ROW_PX) + 10);
    const row = (item, index) => {
      const options = {
        role: "option",
        id: `row-${first + index}`,
        style: { top: `${(first + index) * ROW_PX}px` },
        // Not a click: a live run may replace the row between the press and the release.
        onpointerdown: (event) => event.button || this.pick(item, false),
      };
      return h("div.row", options, this.cells(item));
    };
    if (inView.length !== this.#drawn.size || !inView.every((item) => this.#drawn.has(item))) {
      this.#drawn = new Map(inView.map((item, index) => [item, this.#drawn.get(item) ?? row(item, index)]));
      fill(this.#rows, [...this.#drawn.values()]);
    }
    if (!inView.length) fill(this.#rows);
    for (const [item, element] of this.#drawn) element.setAttribute("aria-selected", item === this.selected);
    this.element.setAttribute("aria-activedescendant", this.#drawn.get(this.selected)?.id ?? "");
  }

  /** The keys that move through it. */
  get keys() {
    const moves = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: Infinity, Home: -Infinity };
    return Object.fromEntries(Object.entries(moves).map(([key, by]) => [key, () => this.step(by)]));
  }
}

class Steps {
  /** By address, what the user has opened or closed. Otherwise only what holds the selection is open. */
  #chosen = new Map();
  #empty = h("p.empty");

  constructor(pick) {
    this.pick = pick;
    this.list = new LongList("Visits", (visit) => this.#cells(visit), pick);
    this.filter = h("input", {
      type: "search",
      placeholder: "Filter by name, route or error",
      "aria-label": "Filter the visits",
      oninput: () => this.#refresh(true),
      onkeydown: (event) => {
        if (event.key !== "Enter" && event.key !== "ArrowDown") return;
        this.list.element.focus();
        this.list.step(-Infinity);
      },
    });
    this.element = h("nav.steps", h("div.bar", this.filter), this.#empty, this.list.element);
  }

  show(run, visit) {
    const moved = visit?.address !== this.visit?.address;
    const around = [...ancestors(visit), visit].filter((each) => each?.children.length);
    const wasClosed = moved && ancestors(visit).filter((above) => this.#chosen.delete(above.address)).length > 0;
    const hasSameRows = run === this.run && !wasClosed && around.at(-1) === this.around.at(-1);
    Object.assign(this, { run, visit, around });
    if (hasSameRows) this.list.show(this.list.items, visit, moved);
    else this.#refresh(moved);
  }

  /** Open or close the selection; where there is nothing to close, go up. */
  setOpen(open) {
    const { visit } = this;
    if (visit?.children.length && this.#isOpen(visit) !== open) this.#toggle(visit);
    else if (open ? visit?.children[0] : visit?.parent) this.pick(open ? visit.children[0] : visit.parent, true);
  }

  #isOpen(visit) {
    return this.#chosen.get(visit.address) ?? this.around.includes(visit);
  }

  #toggle(visit) {
    this.#chosen.set(visit.address, !this.#isOpen(visit));
    this.#refresh(false);
  }

  #refresh(reveal) {
    const words = this.filter.value.toLowerCase().split(" ").filter(Boolean);
    const matches = (visit) => {
      const text = [visit.node, visit.address, visit.route, visit.why, MARKS[visit.mark].word].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const unfolded = (visit) =>
      visit.children.length && this.#isOpen(visit) ? [visit, ...visit.children.flatMap(unfolded)] : visit;
    this.isFiltered = words.length > 0;
    const rows = this.isFiltered ? this.run.visits.filter(matches) : this.run.roots.flatMap(unfolded);
    fill(this.#empty, !rows.length && (this.isFiltered ? "No visit matches." : "No node has started."));
    this.list.show(rows, this.visit, reveal);
  }

  #cells(visit) {
    const cells = stepCells(visit);
    if (this.isFiltered) return cells.with(1, h("span.name", pathOf(visit)));
    const toggle = (event) => {
      event.stopPropagation();
      this.#toggle(visit);
    };
    const twisty = visit.children.length
      ? { class: this.#isOpen(visit) ? "open" : "closed", onpointerdown: toggle }
      : {};
    const ordinal = !visit.parent && this.run.isRepeated(visit) && h("span.ordinal", count(visit.ordinal));
    return [
      h("span.twisty", { ...twisty, style: { marginLeft: `${visit.depth * 14}px` } }),
      cells.toSpliced(2, 0, ordinal),
    ];
  }
}
