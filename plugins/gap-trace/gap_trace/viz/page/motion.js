// A motion in 3D: the arm, its path, the obstacles that it knew of, and where a refusal lay.
"use strict";

const MOTION_PATHS = {
  straight: "in a straight line",
  joints: "through joint space",
  around: "around obstacles",
  refused: "refused",
};
const MOTION_COLOURS = {
  arm: [226, 231, 240],
  held: [255, 176, 59],
  path: [130, 170, 255],
  seen: [76, 195, 210],
  hidden: [104, 94, 140],
  solid: [140, 150, 168],
  grid: [68, 76, 92],
  refusal: [255, 110, 80],
};

const isMotion = (note) => note.kind === "motion" && Object.hasOwn(MOTION_PATHS, note.data?.path);
const vectorOf = ({ x, y, z }) => [x, y, z];
const cssColour = (name) => `rgb(${MOTION_COLOURS[name]})`;

function chunks(numbers, size) {
  return Array.from({ length: numbers.length / size }, (_, at) => [...numbers.subarray(at * size, (at + 1) * size)]);
}

/** Of a visit's motions, the last is open. */
function motionsOf({ run, visit, notes, kept }) {
  const motions = [...notes.entries()].filter(([, note]) => isMotion(note));
  const row = ([number, { data }], index) => {
    const summary = [
      markIcon(data.refusal ? "error" : "unknown"),
      h("span.name", String(data.tool)),
      h("span.route", MOTION_PATHS[data.path]),
    ];
    const isOpen = index === motions.length - 1 && visit.mark !== "running";
    return keep(kept, `motion ${index}`, () => item(summary, () => lateMotion(run, visit, number, data), isOpen));
  };
  return itemList(kept, "motion", motions, row, 10);
}

function lateMotion(run, visit, number, note) {
  const element = h("div.motion", h("div.frame"));
  const load = async () => {
    const parts = await Promise.all(
      ["arm", "obstacles"].map((part) => fetchPicture(run, `${part}/${visit.id}/${number}`)),
    );
    const fault = parts.find((part) => part.fault)?.fault;
    if (fault) throw new Error(fault);
    const scene = sceneOf(note, ...parts);
    const enlarge = () => showDialog(String(note.tool), h("div.large", motionFigure(scene, { large: true })));
    fill(element, motionFigure(scene, { enlarge }));
  };
  load().catch((fault) => fill(element, h("p.faint", `It cannot be drawn. ${fault.message}`)));
  return element;
}

function sceneOf(note, arm, obstacles) {
  const places = arm.spheres.map((place) => chunks(floatsOf(place), 4));
  const path = chunks(floatsOf(arm.fingertips), 3);
  const [seen, hidden] = [obstacles.seen, obstacles.hidden].map((cloud) => floatsOf(cloud.points));
  const spot = note.refusal?.position && vectorOf(note.refusal.position);
  const framed = [...places.flat(), ...path, ...(spot ? [spot] : [])];
  const bounds = [0, 1, 2].map((axis) =>
    [Math.min, Math.max].map((pick) => framed.reduce((most, at) => pick(most, at[axis]), framed[0]?.[axis] ?? 0)),
  );
  // Below the middle, since the things on the table matter more than the elbow.
  const centre = bounds.map(([low, high], axis) => low + (high - low) / (axis === 2 ? 6 : 2));
  const span = 0.85 * Math.hypot(...bounds.map(([low, high]) => high - low)) + 0.1;
  const table = note.solids.find((solid) => solid.name === "table");
  const grid = table ? gridAt(table.pose.position.z + table.extent.z, bounds) : [];
  const solids = note.solids.filter((solid) => solid !== table);
  return { note, places, path, seen, hidden, spot, centre, span, grid, solids, edges: solids.flatMap(edgesOf) };
}

/** The table has no edges in view, so it is drawn as lines 10 cm apart under the arm. */
function gridAt(z, bounds) {
  const [xs, ys] = bounds.map(([low, high]) => {
    const first = Math.floor(low * 10) - 2;
    return Array.from({ length: Math.min(100, Math.ceil(high * 10) + 3 - first) }, (_, at) => (first + at) / 10);
  });
  const ends = (values) => [values[0], values.at(-1)];
  return [...xs.map((x) => ends(ys).map((y) => [x, y, z])), ...ys.map((y) => ends(xs).map((x) => [x, y, z]))];
}

/** The lines that outline a box or a cylinder. */
function edgesOf({ shape, pose, extent }) {
  const [w, axis] = [pose.rotation.w, vectorOf(pose.rotation)];
  const cross = (a, b) => [0, 1, 2].map((at) => a[(at + 1) % 3] * b[(at + 2) % 3] - a[(at + 2) % 3] * b[(at + 1) % 3]);
  const placed = (point) => {
    const once = cross(axis, point);
    const twice = cross(axis, once);
    return vectorOf(pose.position).map((origin, at) => origin + point[at] + 2 * (w * once[at] + twice[at]));
  };
  const circle = Array.from({ length: 16 }, (_, at) =>
    [Math.cos, Math.sin].map((wave) => extent.x * wave((at * Math.PI) / 8)),
  );
  const rectangle = [
    [1, 1],
    [-1, 1],
    [-1, -1],
    [1, -1],
  ].map(([x, y]) => [x * extent.x, y * extent.y]);
  const [top, bottom] = [1, -1].map((side) =>
    (shape === "cylinder" ? circle : rectangle).map(([x, y]) => placed([x, y, side * extent.z])),
  );
  return top.flatMap((corner, at) => [
    [corner, top.at(at - 1)],
    [bottom[at], bottom.at(at - 1)],
    [corner, bottom[at]],
  ]);
}

function paintMotion(stage, { note, places, path, seen, hidden, grid, edges }, place) {
  const colours = MOTION_COLOURS;
  for (const [from, to] of grid) stage.line(from, to, 2, colours.grid);
  for (const [from, to] of edges) stage.line(from, to, 2, colours.solid);
  stage.dots(hidden, 2, () => colours.hidden);
  stage.dots(seen, 3, () => colours.seen);
  const spheres = places[place] ?? [];
  spheres.forEach((sphere, at) => stage.ball(sphere, at < spheres.length - note.held ? colours.arm : colours.held));
  path.slice(1).forEach((point, at) => stage.line(path[at], point, 3, colours.path));
}

/** The path is drawn again, faintly, where the arm hides it. A refusal's place is never hidden. */
function labelMotion(stage, pen, { path, spot }) {
  const onScreen = path.map((point) => stage.project(...point).slice(0, 2));
  Object.assign(pen, { strokeStyle: cssColour("path"), fillStyle: cssColour("path"), lineWidth: 1.5 });
  if (path.length) {
    pen.stroke(new Path2D(`M${onScreen.join("L")}`));
    pen.fillRect(onScreen.at(-1)[0] - 5, onScreen.at(-1)[1] - 5, 10, 10);
  }
  if (!spot) return;
  const [x, y] = stage.project(...spot);
  const mark = new Path2D(`M${x - 22} ${y}a22 22 0 1 0 44 0a22 22 0 1 0 -44 0M${x - 8} ${y - 8}l16 16m0 -16l-16 16`);
  Object.assign(pen, { strokeStyle: "#000", lineWidth: 9, lineCap: "round" }).stroke(mark);
  Object.assign(pen, { strokeStyle: cssColour("refusal"), lineWidth: 5 }).stroke(mark);
}

function motionFigure(scene, { large, enlarge }) {
  const { note, places, centre, span, spot, solids } = scene;
  const last = Math.max(0, places.length - 1);
  const slider = h("input", {
    type: "range",
    max: last,
    value: note.refusal ? (note.refusal.index ?? 0) : last,
    "aria-label": "The arm's place along the path",
    oninput: () => stage.draw(),
  });
  const stage = new Stage({
    name: `${note.tool}, ${MOTION_PATHS[note.path]}`,
    size: [800, 600],
    ...{ large, centre, span, onclick: enlarge },
    paint: (stage) => paintMotion(stage, scene, slider.valueAsNumber),
    label: (stage, pen) => labelMotion(stage, pen, scene),
  });
  const key = (name, text) => h("span", h("i", { style: { background: cssColour(name) } }), text);
  const { link, obstacle, message } = note.refusal ?? {};
  const where = spot && ` at (${spot.map((metres) => metres.toFixed(3)).join(", ")})`;
  return h(
    "figure",
    h("div.frame", stage.canvas),
    h("div.along", last > 0 && ["Start", slider, "End"], enlarge && button("Enlarge", null, enlarge)),
    h(
      "figcaption.colours",
      key("arm", "arm"),
      note.held > 0 && key("held", "held object"),
      key("path", note.refusal ? "path asked for" : "planned path"),
      key("seen", scene.seen.length ? "seen" : "nothing seen"),
      scene.hidden.length > 0 && key("hidden", "unseen space behind it"),
      scene.grid.length > 0 && key("grid", "table, in 10 cm squares"),
      solids.length > 0 && key("solid", shorten(solids.map((solid) => solid.name).join(", "), 60)),
      note.refusal &&
        key("refusal", link && obstacle ? `${link} is blocked by ${obstacle}${where || ""}` : String(message)),
    ),
  );
}
