// Placing one scope's boxes and arrows, with dagre. An open subgraph is laid out first, and then is one large box.
"use strict";

const MOST_BOXES = 200;
const LOOP_PX = 30;
const LINE_PX = 12.5;
const FRAME = { top: 40, side: 14, bottom: 14 };
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, font) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

const titleOf = (box) => shorten(box.name, 32);
/** Any other arrow leads to a node that its source runs. */
const isEdge = (arrow) => arrow.kind === "static" || arrow.kind === "conditional";
const arrowLabel = (arrow) => shorten(isEdge(arrow) ? arrow.labels.join(", ") : arrow.kind, 30);

const limitsOf = (box) => shorten(box.limits.join(", "), 40);
const frameTop = (box) => FRAME.top + (box.limits.length ? LINE_PX : 0);

function subtitleOf(box) {
  if (box.type === "missing") return "not declared";
  if (box.type === "noop") return "";
  const detail = box.type === "script" || box.type === "router" ? box.detail.split("/").at(-1) : box.detail;
  return shorten(
    [box.streaming && "stream", box.type !== "tool" && box.type !== "script" && box.type, detail]
      .filter(Boolean)
      .join(" · ") || box.type,
    34,
  );
}

/** Past `MOST_BOXES`, a drawing helps nobody: it keeps those nearest to `centre`. */
function neighbourhood(scope, centre) {
  if (scope.boxes.length <= MOST_BOXES) return scope.boxes;
  const neighbours = new Map();
  for (const { source, target } of scope.arrows) {
    pushTo(neighbours, source, target);
    pushTo(neighbours, target, source);
  }
  const names = new Set([centre ?? scope.boxes[0].name]);
  for (const name of names)
    for (const next of neighbours.get(name) ?? []) if (names.size < MOST_BOXES / 2) names.add(next);
  return scope.boxes.filter((box) => names.has(box.name));
}

/** `innerOf(box)` gives the layout of an open subgraph. `tallyPx` is the room for a count of visits. */
function layOut(scope, centre, innerOf, tallyPx) {
  const isCompact = scope.name !== "";
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ nodesep: 22, edgesep: 14, ranksep: isCompact ? 16 : 26, marginx: 2, marginy: 2 });
  // Inside a subgraph, the frame says where it starts and ends.
  const boxes = neighbourhood(scope, centre).filter((box) => !(isCompact && box.type === "terminal"));
  const keys = new Map(boxes.map((box) => [box.name, `n${box.number}`]));
  for (const box of boxes) {
    const inner = innerOf(box);
    graph.setNode(keys.get(box.name), { box, inner, ...sizeOfBox(box, inner, tallyPx) });
  }
  scope.arrows.forEach((arrow, index) => {
    if (!keys.has(arrow.source) || !keys.has(arrow.target)) return;
    const label = arrowLabel(arrow);
    const room = label
      ? { width: textWidth(label, "11px") + (arrow.source === arrow.target ? LOOP_PX : 8), height: 15, labelpos: "c" }
      : {};
    graph.setEdge(keys.get(arrow.source), keys.get(arrow.target), { arrow, label, ...room }, `e${index}`);
  });
  if (boxes.length) dagre.layout(graph);
  return {
    scope,
    isPartial: scope.boxes.length > MOST_BOXES,
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    nodes: graph.nodes().map((key) => graph.node(key)),
    edges: graph.edges().map((key) => routed(graph.edge(key), key.v === key.w && graph.node(key.v))),
  };
}

/** dagre leaves room for an edge from a node to itself, but its points for one are of no use. */
function routed(edge, looped) {
  if (!looped) return { ...edge, path: curveThrough(edge.points) };
  const [x, y] = [looped.x + looped.width / 2, looped.y];
  const path = `M${x} ${y + 8}C${x + LOOP_PX} ${y + 22} ${x + LOOP_PX} ${y - 22} ${x} ${y - 8}`;
  return { ...edge, path, x: x + LOOP_PX + textWidth(edge.label, "11px") / 2, y };
}

function sizeOfBox(box, inner, tallyPx) {
  if (box.type === "terminal") return { width: 54, height: 20 };
  const title = textWidth(titleOf(box), "600 13px") + tallyPx + (box.inner ? 66 : 46);
  const lines = [subtitleOf(box), limitsOf(box)].filter(Boolean);
  const width = Math.max(title, ...lines.map((line) => textWidth(line, "11px") + (box.inner ? 70 : 46)));
  if (!inner) return { width, height: 26 + LINE_PX * lines.length };
  return { width: Math.max(width, inner.width + 2 * FRAME.side), height: inner.height + frameTop(box) + FRAME.bottom };
}

/** A smooth line from the first point to the last, which the others pull on. */
function curveThrough(points) {
  const xy = (point) => `${point.x} ${point.y}`;
  const middle = (a, b) => xy({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const bends = points.slice(1, -1).map((point, index) => `Q${xy(point)} ${middle(point, points[index + 2])}`);
  return `M${xy(points[0])}L${middle(points[0], points[1])}${bends.join("")}L${xy(points.at(-1))}`;
}
