// A run's summary, with the look-ups that the panes share.
"use strict";

class Run {
  #written = new Map();

  constructor(id, summary) {
    Object.assign(this, summary, { id });
    this.scopes = new Map(summary.scopes.map((scope) => [scope.name, scope]));
    this.boxes = new Map(summary.scopes.flatMap((scope) => scope.boxes.map((box) => [box.id, box])));
    this.byId = new Map();
    this.byAddress = new Map();
    this.byBox = new Map();
    this.roots = [];
    for (const visit of this.visits) this.#take(visit);
    this.running = this.visits.filter((visit) => isAtWork(visit));
    this.endedBy = this.byId.get(summary.ended_by);
    this.wayOn = summary.way_on?.map((id) => this.byId.get(id));
    this.tick();
    this.problems = summary.problems.map((id) => this.byId.get(id));
    for (const { parent, mark } of this.problems) {
      for (let above = parent; above; above = above.parent) above.within = gravest([mark, above.within ?? "ok"]);
    }
  }

  #take(visit) {
    const parent = this.byId.get(visit.parent) ?? null;
    const box = this.boxes.get(visit.box);
    Object.assign(visit, { parent, box, children: [], depth: parent ? parent.depth + 1 : 0 });
    // The visit of the subgraph that it ran in.
    visit.site = this.byId.get(visit.site) ?? null;
    visit.startedAt = this.started_at + visit.start;
    visit.label = visit.site ? box.name + visit.node.slice(box.id.length) : visit.node;
    visit.until = visit.end ?? this.duration_s;
    (parent?.children ?? this.roots).push(visit);
    this.byId.set(visit.id, visit);
    this.byAddress.set(visit.address, visit);
    pushTo(this.byBox, box, visit);
    visit.ordinal = this.byBox.get(box).length;
  }

  /** What is running lasts until now, however long ago its last event was. */
  tick() {
    if (this.state !== "running") return;
    this.duration_s = Math.max(this.duration_s, serverTime() - this.started_at);
    for (const visit of this.running) visit.until = this.duration_s;
  }

  /** The visit to open on: the one that ended it, or the one at work. */
  opening(wasFollowed) {
    const atWork =
      this.running.find((visit) => visit.mark === "paused") ?? this.running.findLast((visit) => !visit.detached);
    const opensAtEnd = wasFollowed || !["succeeded", "finished"].includes(this.state) || this.episode;
    return this.endedBy ?? atWork ?? this.visits.at(opensAtEnd ? -1 : 0);
  }

  /** A node as it was written, and its script. */
  written(box) {
    const failed = () => (this.#written.delete(box), {});
    if (!this.#written.has(box)) this.#written.set(box, ask(`${this.id}/node/${box.number}`).catch(failed));
    return this.#written.get(box);
  }

  visitsOf(box) {
    return this.byBox.get(box) ?? [];
  }

  /** What ran inside a subgraph's node with no visit around it, as in GaP's traces. None if two nodes share the subgraph. */
  straysIn(box) {
    const scope = this.inside(box);
    if (!scope || this.scopes.get("").boxes.some((other) => other !== box && this.inside(other) === scope)) return [];
    return scope.boxes.flatMap((inner) => this.visitsOf(inner).filter((visit) => !visit.site));
  }

  /** The visit of the same node that comes `step` after this one. */
  sibling(visit, step) {
    return this.visitsOf(visit.box)[visit.ordinal - 1 + step];
  }

  /** The scope that a subgraph's or a workflow's node runs. */
  inside(box) {
    return this.scopes.get(box.inner);
  }

  /** The nodes that run the scopes around a node, the outermost first. Of several that could, it takes the first. */
  sitesAround(box) {
    const site = [...this.boxes.values()].find((each) => this.inside(each)?.boxes.includes(box));
    return site ? [...this.sitesAround(site), site] : [];
  }
}

function ancestors(visit) {
  return visit?.parent ? [...ancestors(visit.parent), visit.parent] : [];
}

function descendants(visit) {
  return visit.children.flatMap((child) => [child, ...descendants(child)]);
}

/** A pass is named once, though a Send's copies share their router's. */
const stepName = ({ label, pass, site, parent }) => (pass && site === parent ? `${label} (pass ${pass})` : label);
const pathOf = (visit) => [...ancestors(visit), visit].map(stepName).join(" › ");
const isAtWork = (visit) => visit.mark === "running" || visit.mark === "paused";
const sitesOf = (visit) => (visit?.site ? [...sitesOf(visit.site), visit.site] : []);
const timeOf = (visit) => (visit.end === null ? null : visit.end - visit.start);
const visitTime = (visit) => (isAtWork(visit) ? elapsed(visit.startedAt) : duration(timeOf(visit)));

/** Its pass of a loop, and the attempt of the visit around it that it ran in. */
function passTag({ pass, attempt }) {
  const words = [pass && `pass ${pass}`, attempt && `attempt ${attempt}`].filter(Boolean);
  return words.length > 0 && h("span.pass", words.join(", "));
}

/** The branch that won a race, where only one of them finished. */
function winnerOf(visit) {
  const finished = visit.children.filter((child) => !child.detached && WENT_ON.includes(child.mark));
  return visit.box.type === "race" && finished.length === 1 && finished[0];
}
