// A point cloud on a canvas, with z up. Dragging or the arrow keys turn it; a large one also zooms.
"use strict";

function cloudCanvas(picture, { large = false, onclick } = {}) {
  const [width, height] = large ? [1200, 800] : [480, 360];
  const canvas = h("canvas.cloud", { width, height, role: "img", "aria-label": picture.note, tabindex: large && 0 });
  const points = new Float32Array(bytesOf(picture.points).buffer);
  const colors = bytesOf(picture.colors);
  const context = canvas.getContext("2d");
  const dot = (points.length < 9000 ? 3 : 2) + large;
  const view = { yaw: -2.1, pitch: 0.65, zoom: 1.05 };

  /** The directions on the screen of right, down, and towards the eye. */
  function axes() {
    const [cy, sy, cp, sp] = [view.yaw, view.pitch].flatMap((angle) => [Math.cos(angle), Math.sin(angle)]);
    return [
      [cy, -sy, 0],
      [-sy * sp, -cy * sp, -cp],
      [-sy * cp, -cy * cp, sp],
    ];
  }

  function draw() {
    const image = context.createImageData(width, height);
    const nearest = new Float32Array(width * height).fill(-Infinity);
    const [right, down, toward] = axes();
    const along = (axis, at) => axis[0] * points[at] + axis[1] * points[at + 1] + axis[2] * points[at + 2];
    for (let at = 0; at < points.length; at += 3) {
      const left = Math.round(width / 2 + along(right, at) * height * view.zoom);
      const top = Math.round(height / 2 + along(down, at) * height * view.zoom);
      if (left < 0 || top < 0 || left + dot > width || top + dot > height) continue;
      const closeness = along(toward, at);
      for (let step = 0; step < dot * dot; step++) {
        const pixel = (top + Math.floor(step / dot)) * width + left + (step % dot);
        if (nearest[pixel] > closeness) continue;
        nearest[pixel] = closeness;
        for (let channel = 0; channel < 3; channel++) image.data[pixel * 4 + channel] = colors[at + channel];
        image.data[pixel * 4 + 3] = 255;
      }
    }
    context.putImageData(image, 0, 0);
    Object.assign(context, { strokeStyle: "#aab2c0", fillStyle: "#e6e9ef", lineWidth: 1.5, font: "20px sans-serif" });
    Object.assign(context, { textAlign: "center", textBaseline: "middle" });
    [..."xyz"].forEach((name, axis) => {
      context.stroke(new Path2D(`M56 ${height - 56}l${right[axis] * 30} ${down[axis] * 30}`));
      context.fillText(name, 56 + right[axis] * 43, height - 56 + down[axis] * 43);
    });
  }

  function move(dx, dy, zoom = 1) {
    view.yaw += dx / 150;
    view.pitch = clamp(view.pitch + dy / 150, -Math.PI / 2, Math.PI / 2);
    view.zoom = clamp(view.zoom * zoom, 0.2, 30);
    draw();
  }

  onDrag(canvas, move, onclick);
  if (large) {
    const moves = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] };
    Object.assign(moves, { "+": [0, 0, 1.2], "-": [0, 0, 1 / 1.2] });
    canvas.addEventListener("keydown", (event) => moves[event.key] && move(...moves[event.key]));
    canvas.addEventListener("wheel", (event) => move(0, 0, Math.exp(-event.deltaY / 500)), { passive: true });
  }
  draw();
  return canvas;
}
