// Setting the visits of two runs, or two parts of one, against each other.
"use strict";

/** Two visits of one run, in the form of the server's answer for two runs. Their subgraphs' steps are paired too. */
function diffWithin(visits) {
  const steps = visits.map((visit) => {
    const root = visit?.site ?? visit;
    return new Map(
      root ? [root, ...descendants(root)].map((each) => [each.address.slice(root.address.length), each]) : [],
    );
  });
  const pairs = [...new Set(steps.flatMap((side) => [...side.keys()]))].map((key) =>
    steps.map((side) => side.get(key)),
  );
  const idsOf = (pair) => pair.map((visit) => visit?.id);
  const course = (visit) => (visit ? [MARKS[visit.mark].word, visit.route].filter(Boolean).join(" → ") : "not run");
  const endOf = ([a, b]) => a?.until ?? b.until - (visits[1].start - (visits[0]?.start ?? 0));
  const differing = pairs.filter(([a, b]) => course(a) !== course(b)).sort((one, other) => endOf(one) - endOf(other));
  const whatDiffers = ([a, b]) => (!a || !b ? "visit" : a.mark === b.mark ? "route" : "status");
  const timed = pairs.filter((pair) => pair.every((visit) => visit && visit.end !== null));
  const times = timed.map(([a, b]) => ({ node: a.node, a_s: timeOf(a), b_s: timeOf(b) }));
  return {
    isWithin: true,
    pairs: pairs.map(idsOf),
    differences: differing.map((pair) => ({
      kind: whatDiffers(pair),
      pair: idsOf(pair),
      a: course(pair[0]),
      b: course(pair[1]),
    })),
    time_changes: times.sort((one, other) => Math.abs(other.b_s - other.a_s) - Math.abs(one.b_s - one.a_s)),
  };
}

/**
 * The pairs as one tree. Where the runs part, what only A did comes first and then what only B did, so that
 * neither's visits stand among the other's steps.
 */
function inOrder(pairs, pairOf) {
  const merged = (listA, listB) => {
    const before = new Map();
    let onlyB = [];
    for (const pair of listB) {
      if (!pair[0]) onlyB.push(pair);
      else onlyB = (before.set(pair, onlyB), []);
    }
    return [...listA.flatMap((pair) => [...(before.get(pair) ?? []), pair]), ...onlyB];
  };
  const below = [0, 1].map((side) => {
    const children = new Map();
    const own = pairs.filter((pair) => pair[side]).sort((one, other) => one[side].id - other[side].id);
    for (const pair of own) pushTo(children, pairOf[side].get(pair[side].parent), pair);
    return children;
  });
  const inside = (parent) =>
    merged(...below.map((children) => children.get(parent) ?? [])).flatMap((pair) => [pair, ...inside(pair)]);
  return [...new Set(inside(undefined))];
}
