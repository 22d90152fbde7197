// A drawing that pans and zooms.
"use strict";

const READABLE_SCALE = 0.85;

class Viewport {
  content = svg("g");
  size = { width: 0, height: 0 };
  #view = { x: 0, y: 0, scale: 1 };
  #focus;
  #isUsers = false;

  constructor(label, clicked) {
    this.element = svg("svg.viewport", { role: "group", "aria-label": label }, this.content);
    onDrag(this.element, (dx, dy) => this.#pan(dx, dy), clicked);
    this.element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.element.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && this.#bringIn(target));
    new ResizeObserver(() => this.reveal(this.#focus)).observe(this.element);
  }

  get #room() {
    return this.element.getBoundingClientRect();
  }

  #set(view) {
    const { x, y, scale } = Object.assign(this.#view, view);
    this.content.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  #pan(dx, dy) {
    this.#isUsers = true;
    this.#set({ x: this.#view.x + dx, y: this.#view.y + dy });
  }

  /** Pan just so far that an element's corner, and as much of it as fits, is in view. */
  #bringIn(element) {
    const [room, box] = [this.#room, element.getBoundingClientRect()];
    const shift = (start, end) => Math.max(room[start] + 8 - box[start], Math.min(0, room[end] - 8 - box[end]));
    this.#set({ x: this.#view.x + shift("left", "right"), y: this.#view.y + shift("top", "bottom") });
  }

  #wheel(event) {
    event.preventDefault();
    if (!event.ctrlKey && !event.metaKey) return this.#pan(-event.deltaX, -event.deltaY);
    this.zoom(Math.exp(-clamp(event.deltaY, -30, 30) / 150), event.x - this.#room.x, event.y - this.#room.y);
  }

  zoom(factor, atX = this.#room.width / 2, atY = this.#room.height / 2) {
    const { x, y, scale } = this.#view;
    const by = clamp(scale * factor, 0.05, 3) / scale;
    this.#isUsers = true;
    this.#set({ x: atX - (atX - x) * by, y: atY - (atY - y) * by, scale: scale * by });
  }

  get #scaleThatFits() {
    return Math.min(1.1, (this.#room.width - 24) / this.size.width, (this.#room.height - 24) / this.size.height);
  }

  fit() {
    this.#isUsers = true;
    this.#centre(this.#scaleThatFits);
  }

  /** Bring a rectangle into view. Until the user moves the drawing, as much is shown as stays readable. */
  reveal(focus) {
    this.#focus = focus;
    const room = this.#room;
    if (!room.width || !this.size.width) return;
    if (!this.#isUsers) return this.#centre(Math.max(READABLE_SCALE, this.#scaleThatFits), focus);
    const { x, y, scale } = this.#view;
    const isInView = (start, length, most) => start >= 0 && start + length * scale <= most;
    if (
      focus &&
      !(
        isInView(x + focus.x * scale, focus.width, room.width) &&
        isInView(y + focus.y * scale, focus.height, room.height)
      )
    ) {
      this.#centre(scale, focus);
    }
  }

  #centre(scale, focus = { x: this.size.width / 2, y: 0, width: 0, height: 0 }) {
    const offset = (room, whole, start, length) => {
      if (whole * scale <= room - 24) return (room - whole * scale) / 2;
      const wanted = room / 2 - start * scale - Math.min(length * scale, room - 24) / 2;
      return clamp(wanted, room - whole * scale - 12, 12);
    };
    const x = offset(this.#room.width, this.size.width, focus.x, focus.width);
    this.#set({ x, y: offset(this.#room.height, this.size.height, focus.y, focus.height), scale });
  }
}
