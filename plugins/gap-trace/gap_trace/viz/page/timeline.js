// The timeline: a lane for each thread, on a canvas. A visit lies under the one that it ran inside.
"use strict";

const BAR_PX = 19;
const AXIS_PX = 20;
const GUTTER_PX = 84;
const LANE_GAP_PX = 7;

class Timeline {
  #canvas = h("canvas", { role: "img", "aria-label": "Timeline. The list of visits has the same content." });
  #extent = h("div");
  #scroller = h("div.scroller", { onscroll: () => this.draw() }, this.#canvas, this.#extent);
  #tip = h("div.tip", { hidden: true });
  /** The times at its two edges, once it is zoomed. */
  #zoomed = null;
  #width = 0;

  constructor(pick, title = "Timeline") {
    const tools = h(
      "div.tools",
      button("−", "Zoom out (-)", () => this.zoom(1 / 2)),
      button("+", "Zoom in (+)", () => this.zoom(2)),
      button("Visit", "Zoom to the selected visit (z)", () => this.zoomToVisit()),
      button("All", "Show the whole run (0)", () => this.zoom(0)),
    );
    this.legend = h("span.legend", h("i.hatched"), "waiting for the slowest node of a super-step");
    this.element = h(
      "section.timeline",
      h("div.bar", h("h3", title), this.legend, h("span.spacer"), tools),
      this.#scroller,
      this.#tip,
    );
    const choose = (event) => this.#at(event) && pick(this.#at(event).visit);
    onDrag(this.#canvas, (dx) => this.#pan(dx), choose);
    this.#canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.#canvas.addEventListener("pointermove", (event) => this.#hover(event));
    this.#canvas.addEventListener("pointerleave", () => (this.#tip.hidden = true));
    new ResizeObserver(() => this.#reveal()).observe(this.#scroller);
  }

  show(run, visit) {
    const moved = visit?.address !== this.visit?.address;
    if (run !== this.run) this.#arrange(run);
    Object.assign(this, { run, visit });
    if (moved && visit) {
      const [from, to] = this.#range;
      if (visit.until < from || visit.start > to) this.#showRange(visit.start - (to - from) / 3, to - from);
    }
    if (moved) this.#reveal();
    else this.draw();
  }

  /** Scroll to the selection's lane. Drawing comes first, as it gives the scroller its height. */
  #reveal() {
    this.draw();
    const { scrollTop, clientHeight } = this.#scroller;
    if (!this.visit || !clientHeight) return;
    const top = this.tops.get(this.visit) - AXIS_PX;
    this.#scroller.scrollTop = clamp(scrollTop, top + AXIS_PX + BAR_PX + 4 - clientHeight, top);
  }

  #arrange(run) {
    const threads = new Map();
    for (const visit of run.visits) pushTo(threads, visit.thread, visit);
    const rank = (visits) =>
      visits.every((visit) => visit.detached) ? 2 : visits.some((visit) => !visit.parent) ? 0 : 1;
    let top = AXIS_PX + LANE_GAP_PX / 2;
    this.tops = new Map();
    this.lanes = [...threads.values()]
      .sort((a, b) => rank(a) - rank(b))
      .map((visits, index) => {
        // The first row that is free when it starts: this nests a thread's visits, with or without known parents.
        const freeAt = [];
        for (const visit of visits) {
          const free = freeAt.findIndex((time) => time <= visit.start);
          const row = free < 0 ? freeAt.length : free;
          freeAt[row] = isAtWork(visit) ? Infinity : visit.until;
          this.tops.set(visit, top + row * BAR_PX);
        }
        const lane = {
          visits,
          top,
          height: freeAt.length * BAR_PX,
          name: rank(visits) === 2 ? (visits[0].box.streaming ? "stream" : "monitor") : `thread ${index + 1}`,
        };
        top += lane.height + LANE_GAP_PX;
        return lane;
      });
    this.height = top;
    this.legend.hidden = !run.visits.some((visit) => visit.waited_until);
    this.element.style.setProperty("--wanted", `${top + 38}px`);
  }

  get #whole() {
    return Math.max(this.run.duration_s, 1e-6);
  }

  get #range() {
    return this.#zoomed ?? [0, this.#whole];
  }

  get #pxPerS() {
    return (this.#width - GUTTER_PX - 16) / (this.#range[1] - this.#range[0]);
  }

  #x(time) {
    return GUTTER_PX + (time - this.#range[0]) * this.#pxPerS;
  }

  #showRange(from, length) {
    const start = clamp(from, 0, this.#whole - length);
    this.#zoomed = length < this.#whole ? [start, start + length] : null;
    this.draw();
  }

  #pan(dx) {
    this.#showRange(this.#range[0] - dx / this.#pxPerS, this.#range[1] - this.#range[0]);
  }

  zoom(factor, around = this.visit ? (this.visit.start + this.visit.until) / 2 : 0) {
    const [from, to] = this.#range;
    const length = clamp((to - from) / factor, 2e-5, this.#whole);
    const pivot = clamp(around, from, to);
    this.#showRange(pivot - ((pivot - from) * length) / (to - from), length);
  }

  zoomToVisit() {
    if (!this.visit) return;
    const length = Math.max(2e-5, (this.visit.waited_until ?? this.visit.until) - this.visit.start);
    this.#showRange(this.visit.start - length / 4, length * 1.5);
  }

  #wheel(event) {
    const scrolls = this.height > this.#scroller.clientHeight && !event.ctrlKey && !event.metaKey;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.#pan(-event.deltaX);
    else if (scrolls) return;
    else
      this.zoom(
        Math.exp(-clamp(event.deltaY, -40, 40) / 120),
        this.#range[0] + (event.offsetX - GUTTER_PX) / this.#pxPerS,
      );
    event.preventDefault();
  }

  /** The visit under the pointer, or the one whose thread is waiting there. */
  #at({ offsetX: x, offsetY }) {
    const y = offsetY + this.#scroller.scrollTop;
    const [time, slack] = [this.#range[0] + (x - GUTTER_PX) / this.#pxPerS, 4 / this.#pxPerS];
    const inRow = this.run.visits.filter((visit) => y >= this.tops.get(visit) && y < this.tops.get(visit) + BAR_PX);
    const gap = (visit) => Math.max(0, visit.start - time, time - (visit.waited_until ?? visit.until));
    const near = inRow.filter((visit) => gap(visit) <= slack);
    const visit = near.find((each) => isTrouble(each.mark) && each.until - each.start < slack) ?? least(near, gap);
    return (
      visit &&
      x >= GUTTER_PX - 4 &&
      offsetY > AXIS_PX && { visit, isWait: visit.waited_until && time > visit.until + slack }
    );
  }

  #hover(event) {
    const { visit, isWait } = this.#at(event) || {};
    this.#tip.hidden = !visit;
    this.#canvas.style.cursor = visit ? "pointer" : "";
    if (!visit) return;
    const waited = () =>
      `Waited ${duration(visit.waited_until - visit.until)} for ${this.run.byId.get(visit.waited_for).label}`;
    fill(this.#tip, isWait ? waited() : pathCells(visit));
    const left = clamp(event.x - 20, 4, innerWidth - this.#tip.offsetWidth - 4);
    Object.assign(this.#tip.style, { left: `${left}px`, top: `${event.y - 40}px` });
  }

  draw() {
    const { clientWidth: width, clientHeight: height, scrollTop } = this.#scroller;
    if (!this.run || !width) return;
    this.#width = width;
    const pixels = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
    if (pixels.width !== this.#canvas.width || pixels.height !== this.#canvas.height)
      Object.assign(this.#canvas, pixels);
    Object.assign(this.#canvas.style, { width: `${width}px`, height: `${height}px` });
    this.#extent.style.height = `${Math.max(0, this.height - height)}px`;
    const style = getComputedStyle(this.element);
    const known = {};
    const colour = (name) => (known[name] ??= style.getPropertyValue(`--${name}`));
    const pen = this.#canvas.getContext("2d");
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: `11px ${style.fontFamily}`, textBaseline: "middle" });
    const paint = { pen, colour, width, height };
    this.#drawAxis(paint);
    pen.clip(new Path2D(`M0 ${AXIS_PX}H${width}V${height}H0z`));
    pen.translate(0, -scrollTop);
    const inView = this.lanes.filter((lane) => lane.top < scrollTop + height && lane.top + lane.height > scrollTop);
    for (const lane of inView) this.#drawLane(paint, lane);
    const selected = this.visit && this.#barOf(this.visit, width);
    if (!selected) return;
    Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 2 });
    pen.strokeRect(selected[0] - 1, this.tops.get(this.visit), selected[1] + 2, BAR_PX - 1);
  }

  #drawAxis({ pen, colour, width, height }) {
    const rough = 100 / this.#pxPerS;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
    const [scale, unit] = this.#range[1] < 1 ? [1e3, "ms"] : [1, "s"];
    for (let tick = Math.ceil(this.#range[0] / step); step > 0 && this.#x(tick * step) < width; tick++) {
      const x = Math.round(this.#x(tick * step));
      pen.fillStyle = colour("line");
      pen.fillRect(x, 4, 1, height);
      pen.fillStyle = colour("faint");
      const label = `${rounded(tick * step * scale, 12)} ${unit}`;
      if (x + 4 + pen.measureText(label).width <= width) pen.fillText(label, x + 4, 10);
    }
  }

  /** The left edge and the width in pixels, if any of it is in view. */
  #span(start, end, width) {
    const [left, right] = [Math.max(this.#x(start), GUTTER_PX), Math.min(this.#x(end), width)];
    return right >= left ? [left, Math.max(2, right - left - 1)] : null;
  }

  /** Trouble is never too thin to see. */
  #barOf(visit, width) {
    const span = this.#span(visit.start, visit.until, width);
    return span && isTrouble(visit.mark) && span[1] < 16 ? [span[0] + span[1] / 2 - 8, 16] : span;
  }

  #drawLane(paint, lane) {
    const { pen, colour, width } = paint;
    pen.fillStyle = colour("faint");
    pen.fillText(lane.name, 12, lane.top + BAR_PX / 2);
    pen.fillStyle = colour("line");
    pen.fillRect(0, Math.round(lane.top - LANE_GAP_PX / 2 - 1), width, 1);
    const drawnTo = new Map();
    for (const visit of lane.visits) {
      const [top, span] = [this.tops.get(visit), this.#span(visit.start, visit.until, width)];
      const wait = visit.waited_until && this.#span(visit.until, visit.waited_until, width);
      if (wait && wait[1] > 2) hatch(paint, wait, top);
      // Of the many visits that share a few pixels, one is enough.
      if (!span || span[0] + span[1] < drawnTo.get(top) + 2 || isTrouble(visit.mark)) continue;
      drawnTo.set(top, span[0] + span[1]);
      drawBar(paint, visit, span, top);
    }
    // Trouble goes on top.
    for (const visit of lane.visits.filter((each) => isTrouble(each.mark))) {
      const span = this.#barOf(visit, width);
      if (span) drawBar(paint, visit, span, this.tops.get(visit));
    }
  }
}

function drawBar({ pen, colour }, visit, [left, width], top) {
  const { tone, shape, sign, hollow } = MARKS[visit.mark];
  pen.fillStyle = colour(`${tone}-bar`);
  if (width < 6) return pen.fillRect(left, top + 1, width, BAR_PX - 3);
  pen.beginPath();
  pen.roundRect(left, top + 1, width, BAR_PX - 3, 3);
  pen.fill();
  const hasIcon = visit.mark !== "ok" && width >= 15;
  if (hasIcon) {
    pen.save();
    pen.transform(0.8, 0, 0, 0.8, left + 1.5, top + 2.6);
    Object.assign(pen, {
      fillStyle: colour(tone),
      strokeStyle: colour(hollow ? tone : "panel"),
      lineWidth: 1.8,
      lineCap: "round",
    });
    pen[hollow ? "stroke" : "fill"](new Path2D(shape));
    pen.stroke(new Path2D(sign));
    pen.restore();
  }
  const indent = hasIcon ? 17 : 4;
  if (width - indent < 20) return;
  const fitting = Math.floor((visit.label.length * (width - indent - 2)) / pen.measureText(visit.label).width);
  pen.fillStyle = colour("ink");
  pen.fillText(shorten(visit.label, Math.max(fitting, 1)), left + indent, top + BAR_PX / 2, width - indent - 1);
}

function hatch({ pen, colour }, [left, width], top) {
  pen.save();
  pen.clip(new Path2D(`M${left} ${top + 4}h${width}v${BAR_PX - 9}h${-width}z`));
  Object.assign(pen, { strokeStyle: colour("idle"), lineWidth: 1 });
  for (let x = left - BAR_PX; x < left + width; x += 6)
    pen.stroke(new Path2D(`M${x} ${top + BAR_PX}l${BAR_PX} ${-BAR_PX}`));
  pen.restore();
}
