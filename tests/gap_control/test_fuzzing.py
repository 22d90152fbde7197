"""Damage to the keys of control flow and of a workflow's interface."""

from hypothesis import given, settings

from gap.errors import BadInput, GraspFailed, PipelineError
from tests.damage import damaged
from tests.graphs import ABORT, Bench, by, call, ref, steps, subgraph, use, workflow, write

OUTER = workflow(
    {
        "race": {"type": "race", "branches": ["a", "b"], "timeout_s": 5},
        **steps("a b"),
        "ask": {"type": "ask", "question": "Go?", "choices": ["yes", "no"]},
        "inner": {
            "type": "workflow",
            "use": "../inner",
            "inputs": {"speed": 0.1},
            "retry": {"attempts": 2, "on": ["WorkflowFailed"]},
            "monitors": [call("t.step", value=ref("race.winner"))],
        },
        "abort": ABORT,
    },
    "START race ask; inner done",
    {"ask": by("answer", yes="inner", no="abort")},
)
INNER = workflow(
    {"s": use("s"), "abort": ABORT},
    "START s",
    {"s": by("exit", ok="done", slipped="abort")},
    inputs={"speed": "float", "force": "float"},
    defaults={"force": 5},
    outputs={"force": ref("in.force")},
    subgraphs={"s": subgraph(steps("grasp"), catch={"GraspFailed": "slipped"})},
)


def outcome(files):
    write("inner", files.get("inner"))
    bench = Bench(grasp=[GraspFailed("It fell.")])
    return bench, bench.run(
        write("outer", files.get("outer")), ask=lambda question, choices: (choices or ["yes"])[0]
    )


def test_the_undamaged_workflows_succeed():
    assert outcome({"outer": OUTER, "inner": INNER})[1].outputs["inner"]["force"] == 5


@settings(max_examples=100)
@given(damaged({"outer": OUTER, "inner": INNER}, "a", "inner", "../outer", "done", ["a", "a"]))
def test_a_damaged_workflow_is_refused_before_anything_runs_or_else_runs_to_a_result(files):
    bench, result = outcome(files)
    assert isinstance(result.error, PipelineError | None), repr(result.error)
    assert not (isinstance(result.error, BadInput) and bench.ran)
