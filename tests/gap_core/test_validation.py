from typing import Any, Literal, TypedDict

import numpy as np
import pytest

import gap
from gap.errors import GraphValidationError
from gap_core.types import Observation, OrientedBoundingBox, PointCloud, Se3Pose, Vec3
from tests.graphs import (
    ABORT,
    DONE,
    NOOP,
    Bench,
    by,
    call,
    codes,
    findings,
    ref,
    router,
    steps,
    tools_of,
    workflow,
    write,
)


@pytest.mark.parametrize(
    ("expected", "graph"),
    [
        (["W1"], {**workflow({}), "version": "3"}),
        (["W2"], workflow(steps("a"), "a done")),
        (["W3"], workflow(steps("a"), "START a done; a ghost")),
        (["W3"], workflow(steps("a"), "START a done; END a")),
        (["W4"], workflow(steps("a b"), "START a done; b done")),
        ([], workflow({"abort": ABORT}, "START done")),
        (["W5"], workflow(steps("a b"), "START a done; a b")),
        (["W6"], workflow(steps("a"), None, {"ghost": by("go", x="done")})),
        (["W6"], workflow(steps("a"), None, {"a": by("go", x="ghost")})),
        (["W9"], workflow({"done": NOOP}, "START done END")),
        (["S5"], workflow({"a": call("t.step", value=[{"k": ref("ghost.x")}])})),
        (["S8"], workflow(steps("a"), "START a", {"a": by(None, x="done")})),
        (["unknown-tool"], workflow({"a": call("t.ghost")})),
        (["unknown-tool"], workflow({}, requires={"tools": ["t.ghost"]})),
        (["unknown-tool"], workflow({"done": {**ABORT, "recovery": [{"tool": "t.ghost"}]}})),
        (["misspelt-parameter"], workflow({"a": call("t.step", valeu=1)})),
        (["misspelt-parameter"], workflow({"done": {**ABORT, "recovery": [{"tool": "t.step", "inputs": {"vlaue": 1}}]}})),
        (["unused-input"], workflow({"a": call("t.step", colour=1)})),
        (["dead-cycle"], workflow(steps("a b"), "START a b a; b done")),
        ([], workflow(steps("a b"), "START a b", {"b": by("go", x="a", y="done")})),
    ],
)  # fmt: skip
def test_each_rule_finds_its_fault_and_no_other(expected, graph):
    assert codes(graph) == expected
    assert all(finding.path.startswith("$") and finding.fix for finding in findings(graph))


def test_a_router_must_have_a_null_router_field():
    graph = workflow({"r": router("scripts/r.py")}, "START r", {"r": by("route", x="done")})
    assert codes(write("w", graph, r="def run(ctx): pass")) == ["S8"]


def test_one_pass_reports_every_fault_and_nothing_runs():
    bench = Bench()
    nodes = {
        "a": call("t.step"),
        "b": call("t.ghost"),
        "c": call("t.step", value=ref("ghost")),
        "stray": NOOP,
    }
    error = bench.run(workflow(nodes, "START a b c done")).error
    assert isinstance(error, GraphValidationError) and bench.ran == []
    assert sorted(issue.code for issue in error.issues) == ["S5", "W4", "W5", "unknown-tool"]


@pytest.mark.parametrize(
    ("wiring", "branches", "too_early"),
    [
        ("START p x reader done", {}, False),
        ("START reader p x done", {}, True),
        ("START p x done; START reader done", {}, True),
        ("START p done; START x reader done", {}, False),
        ("START x; p done; reader done", {"x": by("go", a="p", b="reader")}, True),
        ("START x; p reader done", {"x": by("go", a="p", b="reader")}, False),
        ("START x reader p", {"p": by("go", again="reader", stop="done")}, True),
        ("START x; reader p", {"x": by("go", a="reader", b="p"), "p": by("go", a="reader", b="done")}, False),
    ],
)
def test_a_reference_to_a_node_that_cannot_have_run_yet(wiring, branches, too_early):
    graph = workflow({**steps("p x"), "reader": call("t.step", value=ref("p.go"))}, wiring, branches)
    assert codes(graph) == ["too-early"] * too_early


def test_the_inputs_that_a_run_must_supply_are_listed_and_checked_before_it():
    bench, graph = Bench(), workflow({"a": call("t.step"), "b": call("t.step", value=ref("in.query.0"))})
    assert list(gap.validate(graph, tools=[bench]).needed_inputs) == ["query"]
    error = bench.run(graph, inputs={"qeury": [1]}).error
    assert isinstance(error, GraphValidationError) and "'qeury'" in str(error) and bench.ran == []


class Seen(TypedDict):
    box: OrientedBoundingBox
    observation: Observation
    count: int
    label: str
    anything: Any


def see() -> Seen:
    raise NotImplementedError


def typed(hint):
    def take(x):
        pass

    take.__annotations__ = {"x": hint}
    return tools_of(see=see, take=take)


POINT = {"x": 0, "y": 0.5, "z": 1}


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (float, 1, None),
        (float, ref("see.count"), None),
        (int, 1.5, "wrong-type"),
        (float, "1", "wrong-type"),
        (float, True, "wrong-type"),
        (float, None, "wrong-type"),
        (float | None, None, None),
        (Literal["a", "b"], "a", None),
        (list[float], [1, 2.0], None),
        (list[float], [1, "2"], "wrong-type"),
        (np.ndarray, [[1]], None),
        (Any, "x", None),
        (dict, 5, None),
        ("NoSuchType", 5, None),
        (Vec3, POINT, None),
        (Vec3, {"x": 0, "y": 0}, "wrong-type"),
        (Vec3, {**POINT, "z": ref("see.label")}, "wrong-type"),
        (Vec3, ref("see.box.center"), None),
        (Vec3, ref("see.anything.at.all"), None),
        (Se3Pose, ref("see.box"), "wrong-type"),
        (PointCloud, ref("see.observation.cameras.0.depth"), "wrong-type"),
        (Se3Pose, ref("see.observation.cameras.-1.pose"), None),
        (Any, ref("see.observation.arm_states.0"), "unknown-field"),
        (Any, ref("see.observation.arms.0.gripper_qpos"), None),
    ],
)
def test_literals_and_typed_outputs_must_fit_the_parameter(hint, value, expected):
    graph = workflow({"see": call("t.see"), "take": call("t.take", x=value)})
    assert codes(graph, tools=typed(hint)) == ([expected] if expected else [])


def test_a_required_parameter_must_be_supplied():
    assert codes(workflow({"take": call("t.take")}), tools=typed(int)) == ["missing-parameter"]


def test_a_router_field_must_be_in_the_typed_output():
    graph = workflow({"see": call("t.see")}, "START see", {"see": by("lable", x="done")})
    assert findings(graph, tools=typed(int))[0].fix == "Did you mean 'label'?"


def test_structure_only_skips_tools_but_not_wiring():
    assert codes(workflow({"a": call("t.ghost", x=ref("ghost"))}), structure_only=True) == ["S5"]


def test_thousands_of_faults_are_all_reported_and_the_first_get_a_suggestion():
    names = [f"node_{index}" for index in range(2000)]
    graph = workflow({name: call("t.step", value=ref(f"{name}x.value")) for name in names})
    found = findings(graph)
    assert [finding.code for finding in found] == ["S5"] * len(names)
    assert (found[0].fix, found[-1].fix) == ("Did you mean 'node_0'?", "Correct the name.")


def test_a_reference_across_branches_is_too_early_only_if_no_edges_lead_from_its_node():
    wiring = "START p b c done; START q b; c d done"
    assert codes(workflow({**steps("p q b d"), "c": call("t.step", value=ref("q.value"))}, wiring)) == []
    graph = workflow({**steps("p b c d"), "q": call("t.step", value=ref("d.value"))}, wiring)
    assert codes(graph) == ["too-early"]


def test_a_reference_to_a_name_with_a_dot_says_to_rename_it():
    (finding,) = findings(workflow({"a.b": call("t.step"), "c": call("t.step", value=ref("a.b.count"))}))
    assert finding.fix.startswith("Rename 'a.b'")


@pytest.mark.parametrize("loop_back_to", ["first", "reader", "later"])
def test_a_reference_to_a_later_node_is_found_whatever_loops_there_are(loop_back_to):
    nodes = {**steps("first"), "reader": call("t.step", value=ref("later.count")), **steps("later check")}
    graph = workflow(nodes, "START first reader later check", {"check": by("go", a=loop_back_to, b="done")})
    assert codes(graph) == ["too-early"]


@pytest.mark.parametrize(("mapped", "found"), [(["true"], ["unmapped-value"]), (["True", "false"], [])])
def test_each_value_of_a_bool_field_needs_a_route(mapped, found):
    def look() -> TypedDict("Seen", {"found": bool}):
        return {"found": True}

    graph = workflow({"a": call("t.look")}, "START a", {"a": by("found", **dict.fromkeys(mapped, "done"))})
    assert codes(graph, tools=tools_of(look=look)) == found


@pytest.mark.parametrize(
    "node",
    [
        call("t.step", value={"z": [float("nan")]}),
        {**DONE, "recovery": [{"tool": "t.step", "inputs": {"value": [float("nan")]}}]},
    ],
)
def test_nan_is_refused_on_loading(node):
    (finding,) = findings(workflow({"a": node}))
    assert finding.code == "bad-value" and "NaN" in finding.message
