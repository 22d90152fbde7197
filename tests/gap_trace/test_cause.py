from contextlib import suppress

import gap
from gap.errors import GraspFailed
from gap_trace.cause import cause_of
from gap_trace.reader import open_trace
from tests.gap_trace.helpers import SAMPLES
from tests.graphs import ABORT, Bench, by, steps, subgraph, use, workflow

PICKING = workflow(
    {"pick": use("pick"), **steps("tidy"), "abort": ABORT},
    "START pick",
    {
        "pick": by("exit", ok="done", dropped="pick", empty="tidy", failed="tidy"),
        "tidy": by("go", yes="abort", no="abort"),
    },
    subgraphs={
        "pick": subgraph(
            steps("reach feel"),
            "START reach feel",
            {"feel": by("go", ok="ok", dropped="dropped", empty="empty")},
            exits=("ok", "dropped", "empty"),
            on_error="failed",
        )
    },
)


def cause(graph, **answers):
    with suppress(KeyboardInterrupt):
        gap.execute(graph, tools=[Bench(**answers)], trace_dir="trace")
    found = cause_of(open_trace("trace"))
    return found and (found.kind, found.visit.address, found.why, [each.address for each in found.then])


def test_an_error_that_was_routed_to_a_failure_end_is_the_cause():
    assert cause(PICKING, reach=[None, GraspFailed("No.")], feel=["dropped"], tidy=["yes"]) == (
        "error",
        "pick@1/reach@0",
        "GraspFailed: No.",
        ["pick@1", "abort@0"],
    )


def test_an_error_that_the_run_recovered_from_is_not():
    graph = {**PICKING, "conditional_edges": {**PICKING["conditional_edges"]}}
    graph["conditional_edges"]["pick"] = by("exit", ok="done", dropped="pick", empty="tidy", failed="pick")
    assert cause(graph, reach=[GraspFailed("No.")], feel=["empty"], tidy=["no"]) == (
        "route",
        "pick@1/feel@0",
        "It gave 'empty', which leads to 'empty'.",
        ["pick@1", "abort@0"],
    )
    assert cause(graph, reach=[GraspFailed("No.")], feel=["ok"]) is None


def test_a_crash_a_value_with_no_edge_and_a_stop_are_each_pinned_on_their_visit():
    assert cause(workflow(steps("a b")), b=[KeyError("x")])[:3] == ("error", "b@0", "KeyError: 'x'")
    assert cause(PICKING, feel=["odd"])[:3] == ("error", "pick@0/feel@0", "No edge matches 'odd'.")
    assert cause(PICKING, feel=[KeyboardInterrupt()])[:2] == ("stopped", "pick@0/feel@0")


def test_a_killed_run_ended_in_the_visit_that_was_running():
    trace = open_trace(SAMPLES / "killed-1")
    assert cause_of(trace).kind == "killed" and cause_of(trace).visit is trace.first_failure
