"""The scheduler against a plain model of its rules, on random graphs with branches, joins, loops and Sends."""

from collections import Counter
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gap
from gap_core.tools import tool
from tests.graphs import ABORT, by, call, router, workflow, write

STEP_CAP = 40
ROUTER = (
    "def run(ctx): return {'route': [{'to': f'w{ctx.node_id}', 'inputs': {}}] * ctx.tool('t.step')['copies']}"
)


@st.composite
def graphs(draw):
    """Nodes n0, n1, ... with edges that lead on, and conditional ones that may lead anywhere."""
    names = [f"n{index}" for index in range(draw(st.integers(1, 7)))]
    static, choices, senders = {"START": ["n0"]}, {}, set()
    for index, name in enumerate(names):
        source = draw(st.sampled_from(["START", *names[:index]]))
        if name not in static.setdefault(source, []):
            static[source].append(name)
    for index, name in enumerate(names):
        onward = st.sampled_from([*names[index + 1 :], "done"])
        kind = draw(st.sampled_from(["plain", "choice", "choice", "send"]))
        leaving = name
        if kind == "send":
            senders.add(name)
            leaving = f"w{name}"
        if kind == "choice":
            anywhere = st.sampled_from([*names, *names[index + 1 :], "done", "abort"])
            choices[name] = draw(st.lists(anywhere, min_size=1, max_size=3))
        targets = static.setdefault(leaving, [])
        extra = draw(st.lists(onward, min_size=0 if targets or kind == "choice" else 1, max_size=2))
        targets[:] = dict.fromkeys(targets + extra)
    return names, static, choices, senders, draw(st.lists(st.integers(0, 5), min_size=1, max_size=7))


def pick(dice, name, visit):
    return dice[(int(name[1:]) + visit) % len(dice)]


def expected(names, static, choices, senders, dice):
    """The nodes of each super-step, and how the run ends. A choice of failure ends the log, as timing then counts."""
    every = [*static, *names, "done", "abort"]
    leads = {
        n: [*static.get(n, ()), *choices.get(n, ()), *([f"w{n}"] if n in senders else ())] for n in every
    }
    loops_back, seen = set(), set()

    def search(name, path):
        seen.add(name)
        for target in leads[name]:
            if target in path:
                loops_back.add((name, target))
            elif target not in seen:
                search(target, [*path, target])

    def after(name):
        direct = {target for target in leads[name] if (name, target) not in loops_back}
        return direct.union(*map(after, direct))

    def ready():
        live = {target for _, target in arrived}
        joins = {n for n in live if sum(n in targets for targets in leads.values()) > 1 and n != "abort"}
        return {n for n in live - completed if not (n in joins and any(n in after(other) for other in live))}

    def beyond(name):
        found = {name}
        for _ in every:
            found.update(*(leads[each] for each in list(found)))
        return found

    def leads_to_failure(name, target):
        if "abort" not in beyond(target) or "done" in beyond(target):
            return False
        may_loop = any(head in beyond(target) for _, head in loops_back)
        return not may_loop or any("done" in beyond(other) for other in choices[name])

    search("START", ["START"])
    succeeding = False
    arrived, completed, visits, log = {("START", target) for target in static["START"]}, set(), Counter(), []
    while True:
        if succeeding:
            arrived = {(source, target) for source, target in arrived if target not in completed}
            if not any("abort" in after(target) | {target} for _, target in arrived):
                return log, "success"
        for head in sorted({target for _, target in arrived} & completed, key=lambda n: -len(after(n))):
            stale = after(head) | {head}
            if head in completed and not ready() & stale and any(target == head for _, target in arrived):
                completed -= stale
                arrived = {
                    (source, target) for source, target in arrived if target == head or source not in stale
                }
        starting = ready()
        running = starting - {"done"}
        succeeding |= "done" in starting
        if "abort" in starting or not running:
            return log, "failure" if "abort" in starting else "success" if succeeding else None
        if len(log) == STEP_CAP:
            return log, None
        arrived = {(source, target) for source, target in arrived if target not in starting}
        finished = running | {f"w{name}" for name in running & senders}
        completed |= finished
        arrived |= {(name, to) for name in finished for to in static.get(name, ()) if to not in completed}
        ran = set(running)
        for name in running:
            roll = pick(dice, name, visits[name])
            visits[name] += 1
            if name in choices:
                target = choices[name][roll % len(choices[name])]
                if leads_to_failure(name, target):
                    return log, "chosen failure"
                arrived.add((name, target))
            if name in senders:
                ran |= {f"w{name}#{copy}" for copy in range(roll % 4)}
        log.append(ran)


@pytest.mark.parametrize("workers", [1, 8])
@settings(max_examples=400)
@given(drawn=graphs())
def test_the_nodes_that_run_and_their_order_agree_with_the_model(drawn, workers):
    names, static, choices, senders, dice = drawn
    ran = []

    @tool(name="t.step")
    def step(ctx):
        ran.append(ctx.node_id)
        if ctx.copy is not None:
            return None
        roll = pick(dice, ctx.node_id, ran.count(ctx.node_id) - 1)
        return {"go": roll % len(choices.get(ctx.node_id, "x")), "copies": roll % 4}

    nodes = {name: call("t.step") for name in names} | {"abort": ABORT}
    for name in senders:
        nodes |= {name: {**router("scripts/send.py"), "sends": [f"w{name}"]}, f"w{name}": call("t.step")}
    wiring = ";".join(f"{source} {target}" for source, targets in static.items() for target in targets)
    branches = {
        name: by("go", **{str(i): to for i, to in enumerate(targets)}) for name, targets in choices.items()
    }
    folder = write("w", workflow(nodes, wiring, branches), send=ROUTER)
    log, status = expected(*drawn)
    with gap.WorkflowExecutor(
        folder, tools=[step], trace=False, max_node_workers=workers, node_visit_cap=STEP_CAP
    ) as executor:
        # The second run takes the steps that the first has remembered.
        for _ in range(2):
            ran.clear()
            result = executor.attempt()
            order = iter(ran)
            assert [set(islice(order, len(together))) for together in log] == log
            if status == "chosen failure":
                assert not result.success and result.exit_status != "success"
            else:
                assert (result.exit_status, next(order, None)) == (status, None)
