// Dots and balls in 3D on a canvas, with z up. Dragging or the arrow keys turn it, and the wheel or + and - zoom.
"use strict";

class Stage {
  #view = { yaw: -2.1, pitch: 0.65, zoom: 1.05 };
  #image;
  #nearest;
  /** The directions on the screen of right, down, and towards the eye. */
  #axes;

  /** `paint(stage)` draws what lies within about half a `span` of `centre`. `label(stage, pen)` writes over that. */
  constructor({ name, large, onclick, paint, label, centre = [0, 0, 0], span = 1, size = [480, 360] }) {
    const [width, height] = large ? [1200, 800] : size;
    Object.assign(this, { paint, label, centre, span, width, height });
    this.canvas = h("canvas.stage", { width, height, role: "img", "aria-label": name, tabindex: 0 });
    const moves = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] };
    Object.assign(moves, { "+": [0, 0, 1.2], "=": [0, 0, 1.2], "-": [0, 0, 1 / 1.2] });
    const press = (event) => {
      if (!moves[event.key]) return;
      event.preventDefault();
      event.stopPropagation();
      this.#move(...moves[event.key]);
    };
    const wheel = (event) => {
      if (!large && !event.ctrlKey && !event.metaKey) return; // The pane around it scrolls.
      event.preventDefault();
      this.#move(0, 0, Math.exp(-clamp(event.deltaY, -100, 100) / 500));
    };
    onDrag(this.canvas, (dx, dy) => this.#move(dx, dy), onclick);
    this.canvas.addEventListener("keydown", press);
    this.canvas.addEventListener("wheel", wheel, { passive: false });
    this.draw();
  }

  #move(dx, dy, zoom = 1) {
    const view = this.#view;
    view.yaw += dx / 150;
    view.pitch = clamp(view.pitch + dy / 150, -Math.PI / 2, Math.PI / 2);
    view.zoom = clamp(view.zoom * zoom, 0.2, 30);
    this.draw();
  }

  get #pxPerUnit() {
    return (this.height * this.#view.zoom) / this.span;
  }

  /** In pixels: from the left, from the top, and towards the eye. */
  project(x, y, z) {
    const [[cx, cy, cz], scale] = [this.centre, this.#pxPerUnit];
    const along = (axis) => (axis[0] * (x - cx) + axis[1] * (y - cy) + axis[2] * (z - cz)) * scale;
    return [this.width / 2 + along(this.#axes[0]), this.height / 2 + along(this.#axes[1]), along(this.#axes[2])];
  }

  #plot(left, top, closeness, colour, light = 1) {
    const pixel = top * this.width + left;
    if (left < 0 || top < 0 || left >= this.width || top >= this.height || this.#nearest[pixel] > closeness) return;
    this.#nearest[pixel] = closeness;
    for (let channel = 0; channel < 3; channel++) this.#image.data[pixel * 4 + channel] = colour[channel] * light;
    this.#image.data[pixel * 4 + 3] = 255;
  }

  /** `points` is x, y and z in turn, and `colourAt(index)` gives the colour of the one that starts there. */
  dots(points, sizePx, colourAt) {
    for (let at = 0; at < points.length; at += 3) {
      const [x, y, closeness] = this.project(points[at], points[at + 1], points[at + 2]);
      const [left, top, colour] = [Math.round(x - sizePx / 2), Math.round(y - sizePx / 2), colourAt(at)];
      for (let step = 0; step < sizePx * sizePx; step++) {
        this.#plot(left + (step % sizePx), top + Math.floor(step / sizePx), closeness, colour);
      }
    }
  }

  line(from, to, sizePx, colour) {
    const offset = to.map((end, axis) => end - from[axis]);
    const steps = clamp(Math.ceil(Math.hypot(...offset) * this.#pxPerUnit), 1, 4000);
    const points = Float32Array.from(
      { length: 3 * steps + 3 },
      (_, at) => from[at % 3] + (offset[at % 3] * Math.floor(at / 3)) / steps,
    );
    this.dots(points, sizePx, () => colour);
  }

  ball([x, y, z, radius], colour) {
    const [[midX, midY, closeness], reach] = [this.project(x, y, z), radius * this.#pxPerUnit];
    for (let top = Math.max(0, Math.ceil(midY - reach)); top < Math.min(this.height, midY + reach); top++) {
      for (let left = Math.max(0, Math.ceil(midX - reach)); left < Math.min(this.width, midX + reach); left++) {
        const bulge = Math.sqrt(reach ** 2 - (left - midX) ** 2 - (top - midY) ** 2);
        const light = 0.5 + (0.4 * bulge + 0.2 * (midY - top)) / reach;
        if (bulge >= 0) this.#plot(left, top, closeness + bulge, colour, light);
      }
    }
  }

  draw() {
    const { width, height } = this;
    const pen = this.canvas.getContext("2d");
    const [cy, sy, cp, sp] = [this.#view.yaw, this.#view.pitch].flatMap((angle) => [Math.cos(angle), Math.sin(angle)]);
    const [right, down] = (this.#axes = [
      [cy, -sy, 0],
      [-sy * sp, -cy * sp, -cp],
      [-sy * cp, -cy * cp, sp],
    ]);
    this.#image = pen.createImageData(width, height);
    this.#nearest = new Float32Array(width * height).fill(-Infinity);
    this.paint(this);
    pen.putImageData(this.#image, 0, 0);
    Object.assign(pen, { strokeStyle: "#aab2c0", fillStyle: "#e6e9ef", lineWidth: 1.5, font: "20px sans-serif" });
    Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
    [..."xyz"].forEach((name, axis) => {
      pen.stroke(new Path2D(`M56 ${height - 56}l${right[axis] * 30} ${down[axis] * 30}`));
      pen.fillText(name, 56 + right[axis] * 43, height - 56 + down[axis] * 43);
    });
    this.label?.(this, pen);
  }
}

const floatsOf = (base64) => new Float32Array(bytesOf(base64).buffer);

function cloudCanvas(picture, { large = false, onclick } = {}) {
  const [points, colours] = [floatsOf(picture.points), bytesOf(picture.colors)];
  const sizePx = (points.length < 9000 ? 3 : 2) + large;
  const paint = (stage) => stage.dots(points, sizePx, (at) => [colours[at], colours[at + 1], colours[at + 2]]);
  return new Stage({ name: picture.note, large, onclick, paint }).canvas;
}
