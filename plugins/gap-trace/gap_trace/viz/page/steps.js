// The list of visits. Only the rows in view exist, so a run of any length scrolls alike.
"use strict";

const ROW_PX = 26;

class LongList {
  items = [];
  selected;
  #rows = h("div.rows");
  #drawn = new Map();

  /** `route()` gives the items that a step goes through, where those are more than the rows. */
  constructor(label, cells, pick, route = () => this.items) {
    Object.assign(this, { cells, pick, route });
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
    const items = Math.abs(by) === 1 ? this.route() : this.items;
    const next = items[clamp(items.indexOf(this.selected) + by, 0, items.length - 1)];
    // At once, since the next key may come before the page has moved.
    if (next) this.pick((this.selected = next), true);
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
    // A step opens what it leads into, so that a step back comes to the same visits.
    const route = () =>
      this.isFiltered ? this.list.items : this.#rows((visit) => this.#chosen.get(visit.address) ?? true);
    this.list = new LongList("Visits", (visit) => this.#cells(visit), pick, route);
    this.filter = filterBox("Filter the visits", "Filter by name, route or error", () => this.#refresh(true), {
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

  #rows(isOpen) {
    const unfolded = (visit) =>
      visit.children.length && isOpen(visit) ? [visit, ...visit.children.flatMap(unfolded)] : visit;
    return this.run.roots.flatMap(unfolded);
  }

  #refresh(reveal) {
    const match = matcherOf(this.filter);
    const matches = (visit) => match(visit.node, visit.address, visit.route, visit.why, MARKS[visit.mark].word);
    this.isFiltered = this.filter.value.trim() !== "";
    const rows = this.isFiltered ? this.run.visits.filter(matches) : this.#rows((visit) => this.#isOpen(visit));
    fill(this.#empty, !rows.length && (this.isFiltered ? "No visit matches." : "No node has started."));
    this.list.show(rows, this.visit, reveal);
  }

  #cells(visit) {
    if (this.isFiltered) return pathCells(visit);
    const toggle = (event) => {
      event.stopPropagation();
      this.#toggle(visit);
    };
    const twisty = visit.children.length
      ? { class: this.#isOpen(visit) ? "open" : "closed", onpointerdown: toggle }
      : {};
    return [h("span.twisty", { ...twisty, style: { marginLeft: `${visit.depth * 14}px` } }), stepCells(visit)];
  }
}
