"""Nodes of type `workflow`."""

import json
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
from click.testing import CliRunner

import gap
from gap.builder import Ref, Workflow
from gap.errors import GuardLimitExceeded, VerificationFailed
from gap_core import hookimpl
from gap_core.cli import cli as commands
from gap_core.model import WorkflowPack
from gap_trace.reader import open_trace
from tests.gap_control.rig import Rig, run_and_replay
from tests.graphs import (
    ABORT,
    DONE,
    WAIT_S,
    Bench,
    by,
    call,
    cli,
    findings,
    ref,
    script,
    subgraph,
    use,
    workflow,
    write,
)


def uses(path, /, **inputs):
    return {"type": "workflow", "use": path, "inputs": inputs}


def name_script(name):
    return {
        "name": "from words import NAME\n\ndef run(ctx):\n    return {'name': NAME}\n",
        "words": f"NAME = {name!r}",
    }


def write_pick(folder="pick"):
    """It loops over a subgraph until it has nudged twice in all, and fails for the item "rock"."""
    graph = workflow(
        {
            "name": script("scripts/name.py"),
            "grasp": use("grasp"),
            "judge": script("scripts/judge.py", count=ref("grasp.count"), item=ref("in.item")),
            "done": DONE,
            "too_heavy": ABORT | {"recovery": [{"tool": "robot.nudge", "inputs": {"by": "let go"}}]},
        },
        "START name grasp judge",
        {"judge": by("verdict", again="grasp", held="done", heavy="too_heavy")},
        subgraphs={
            "grasp": subgraph(
                {"close": call("robot.nudge", by=ref("in.item"))},
                inputs={"item": "str"},
                outputs={"count": ref("close.count")},
            )
        },
        inputs={"item": "str", "speed": "float"},
        defaults={"speed": 0.5},
        outputs={"count": ref("grasp.count"), "name": ref("name.name"), "speed": ref("in.speed")},
    )
    judge = "def run(ctx, count, item):\n    return {'verdict': 'heavy' if item == 'rock' else 'again' if count < 2 else 'held'}"
    return write(folder, graph, judge=judge, **name_script("pick's"))


def messages(graph, **options):
    return [str(each) for each in findings(graph, connector=Rig(), **options)]


@pytest.mark.parametrize("workers", [1, 8])
def test_workflows_nest_with_their_own_scripts_loops_and_subgraphs_and_replay(workers):
    write_pick()
    write(
        "lib/twice",
        workflow(
            {
                "a": uses("../../pick", item="cube"),
                "b": uses("../../pick/workflow.json", item="ball", speed=1),
            },
            outputs={"a": ref("a"), "b": ref("b.speed")},
        ),
    )
    top = workflow({"name": script("scripts/name.py"), "grasp": use("grasp")})
    top["subgraphs"] = {"grasp": subgraph({"both": uses("../lib/twice")}, outputs={"both": ref("both")})}
    result = run_and_replay(write("top", top, **name_script("top's")), rig := Rig(), workers, trace=True)
    assert rig.log == ["cube", "cube", "ball"]
    assert result.outputs == {
        "name": {"name": "top's"},
        "grasp": {
            "both": {
                "a": {"count": 2, "name": "pick's", "speed": 0.5, "_exit": "done"},
                "b": 1,
                "_exit": "done",
            }
        },
    }
    trace = open_trace(result.trace_path)
    assert trace.used_workflow("grasp.both.b")["defaults"] == {"speed": 0.5}
    assert "def run(ctx, count, item)" in trace.script("grasp.both.b.judge")
    closes = [each for each in trace.visits if each.node.endswith("close")]
    assert [(each.node, each.address) for each in closes] == [
        ("grasp.both.a.grasp.close", "grasp@0/both@0/a@0/grasp@0/close@0"),
        ("grasp.both.a.grasp.close", "grasp@0/both@0/a@0/grasp@1/close@0"),
        ("grasp.both.b.grasp.close", "grasp@0/both@0/b@0/grasp@0/close@0"),
    ]


def test_a_failure_end_that_the_caller_routes_is_an_exit_and_cancels_nothing_outside():
    write_pick()
    bench = Bench()
    graph = workflow(
        {
            "pick": uses("pick", item="rock"),
            "beside": call("t.step"),
            "after": call("t.step"),
            "skip": call("t.step"),
        },
        "START pick; START beside after done; skip done",
        {"pick": by("exit", done="done", too_heavy="skip")},
    )
    assert bench.run(graph, rig := Rig()).success
    assert (sorted(bench.ran), rig.log) == (["after", "beside", "skip"], ["rock", "let go"])


def test_a_failure_end_that_the_caller_does_not_route_fails_the_node_and_can_be_retried():
    write_pick()
    graph = workflow(
        {"pick": uses("pick", item="rock") | {"retry": {"attempts": 2, "on": ["WorkflowFailed"]}}}
    )
    result = run_and_replay(graph, rig := Rig())
    assert (
        str(result.error)
        == "Node 'pick' failed: WorkflowFailed: 'pick' ended at 'too_heavy', whose status is 'failure'."
    )
    assert rig.log[:4] == ["rock", "let go", "rock", "let go"]


def failing_after(catching):
    return workflow(
        {"try": catching, "tidy": call("robot.nudge"), "no_way": ABORT},
        "START try; tidy no_way",
        {"try": by("exit", **{"ok" if catching["type"] == "subgraph" else "done": "done"}, no_way="tidy")},
    )


def test_a_failure_end_names_the_caught_error_that_led_there_from_any_depth():
    plan = subgraph({"solve": call("robot.flaky")}, catch={"PlanningFailed": "no_way"})
    write("open", failing_after(use("plan")) | {"subgraphs": {"plan": plan}})
    write("stow", failing_after(uses("../open")))
    result = run_and_replay(workflow({"s": uses("stow")}), Rig(), trace=True)
    assert str(result.error) == (
        "Node 's' failed: WorkflowFailed: 'stow' ended at 'no_way', "
        "because 's.try.plan.solve' failed: PlanningFailed: No path on call 1."
    )
    assert result.error.cause.__cause__ is result.caught_errors[0]
    explained = cli("explain", str(result.trace_path)).stdout
    assert "at s@0/try@0/try@0/solve@0 (robot.flaky).\n  PlanningFailed: No path" in explained


def test_an_error_inside_names_its_node_and_reaches_the_callers_on_error():
    write("plan", workflow({"solve": call("robot.flaky")}))
    graph = workflow(
        {"s": use("s"), "then": call("robot.nudge")},
        subgraphs={"s": subgraph({"p": uses("plan")}, on_error="bad")},
    )
    result = run_and_replay(graph, Rig())
    assert [(each.node_id, each.address) for each in result.caught_errors] == [
        ("s.p.solve", "s@0/p@0/solve@0")
    ]


def test_a_used_workflow_runs_alone_with_its_defaults():
    result = gap.execute(write_pick(), Rig(), {"item": "cube"}, trace=False)
    assert result.success
    assert "The run was not given the input 'item'." in str(gap.execute("pick", Rig(), trace=False).error)


def test_guards_count_the_calls_of_used_workflows():
    write_pick()
    result = gap.execute(
        workflow({"pick": uses("pick", item="cube")}), Rig(), max_calls={"sim_step": 1}, trace=False
    )
    assert isinstance(result.error, GuardLimitExceeded)


def test_the_checkpoints_of_a_used_workflow_hold():
    folder = write(
        "inner", workflow({"s": use("s")}, subgraphs={"s": subgraph({"a": call("robot.get_gripper")})})
    )
    (folder / "checkpoints").mkdir()
    (folder / "checkpoints/s.py").write_text(
        "from gap_checkpoints.checkpoint import Checkpoint\nCHECKPOINTS = [Checkpoint('never', 's', lambda world: False)]"
    )
    with gap.connector.sim("tabletop") as sim:
        result = gap.execute(workflow({"outer": uses("inner")}), sim, trace=False)
    assert isinstance(result.error, VerificationFailed)
    assert [(each.subgraph, each.passed) for each in result.checkpoint_results] == [("outer.s", False)]


def test_a_plugin_offers_workflows_by_name():
    write_pick("pack/pick")
    plugin = SimpleNamespace(gap_workflows=hookimpl(lambda: [WorkflowPack("skills", Path("pack"))]))
    graph = workflow({"pick": uses("skills/pick", item="cube")})
    assert gap.execute(graph, Rig(), plugins=[plugin], trace=False).outputs["pick"]["count"] == 2
    (message,) = messages(workflow({"pick": uses("skills/pik")}), plugins=[plugin])
    assert "The pack 'skills' has no workflow 'pik'. Did you mean 'skills/pick'?" in message
    (message,) = messages(workflow({"pick": uses("skils/pick")}), plugins=[plugin])
    assert "Did you mean 'skills/pick'?" in message


@pytest.mark.parametrize(
    ("node", "routes", "message"),
    [
        (uses("pik"), None, "$.nodes.p.use: There is no "),
        (uses("pick"), None, "$.nodes.p: The workflow 'pick' needs 'item'."),
        (uses("pick", item="a", force=1), None, "pick has no parameter 'force'."),
        (uses("pick", item=3), None, "but str is needed here"),
        (
            uses("pick", item="a"),
            by("exit", too_heavy="done"),
            "'p' can give 'done', which this mapping lacks.",
        ),
        (uses("pick", item="a"), by("exit", done="done", heavy="done"), "Did you mean 'too_heavy'?"),
    ],
)
def test_a_mistake_at_the_call_is_one_finding(node, routes, message):
    write_pick()
    (found,) = messages(workflow({"p": node}, "START p" if routes else None, routes and {"p": routes}))
    assert message in found


def test_an_unknown_output_and_an_undeclared_input_that_is_read_are_found():
    write("free", workflow({"a": call("robot.nudge", by=ref("in.word"))}, outputs={"count": ref("a.count")}))
    found = messages(workflow({"p": uses("free"), "q": call("robot.nudge", by=ref("p.cont"))}))
    assert "The workflow 'free' needs 'word'." in found[0]
    assert "Did you mean 'count'?" in found[1]


def test_a_fault_in_a_workflow_that_is_used_twice_is_reported_once_in_its_own_file():
    folder = write("broken é", workflow({"a": script("scripts/gone.py")}))
    (found,) = messages(workflow({"p": uses("broken é"), "q": uses("broken é")}))
    assert found.startswith(
        f"{folder}/workflow.json $.nodes.a.script: There is no 'scripts/gone.py' in {folder}."
    )


def test_a_circle_is_named():
    first, second = write("a", workflow({"n": uses("../b")})), write("b", workflow({"n": uses("../a")}))
    (found,) = messages(first)
    assert (
        f"This is a circle: {first}/workflow.json uses {second}/workflow.json uses {first}/workflow.json."
        in found
    )


def test_nesting_runs_at_its_limit_and_is_refused_past_it():
    Path("0.json").write_text(json.dumps(workflow({"n": call("robot.nudge")})))
    for depth in range(1, 33):
        Path(f"{depth}.json").write_text(
            json.dumps(workflow({"n": uses(f"{depth - 1}.json") | {"timeout_s": 60}}))
        )
    assert gap.execute("31.json", Rig()).success
    assert [each.code for each in findings("32.json")] == ["too-deep"]


def test_the_builder_has_every_key_and_kind_and_a_saved_use_still_leads_there():
    inner = Workflow("inner")
    inner.add_input("word", "str")
    inner.set_defaults(word="hello")
    inner.add_node("say", "tool", tool="robot.nudge", inputs={"by": Ref("in.word")})
    inner.set_outputs(count=Ref("say.count"))
    outer = Workflow("outer")
    holding = {"type": "tool", "tool": "robot.holding"}
    outer.add_node("say", "race", branches=["inner", "never"])
    outer.add_node("inner", "workflow", use="inner", timeout_s=9, retry={"attempts": 2}, monitors=[holding])
    outer.add_node("never", "ask", question="Stop?")
    for flow in (inner, outer):
        flow.add_node("done", "end", status="success")
        flow.add_edge("START", "say")
        flow.add_edge("say", "done")
    inner.save("inner")
    saved = outer.save("far/outer")
    schema = json.loads(CliRunner().invoke(commands, ["schema"]).output)
    for file in (saved, Path("inner/workflow.json")):
        jsonschema.validate(json.loads(file.read_text()), schema)
    with Rig() as rig:
        result = gap.execute(saved, rig, ask=lambda *_: rig.unstick.wait(WAIT_S), trace=False)
    assert result.outputs["say"] == {"winner": "inner", "output": {"count": 1, "_exit": "done"}}


def test_an_evaluation_copies_a_used_workflow_and_notices_a_change_to_it():
    write("lib/inner", workflow({"name": script("scripts/name.py")}), **name_script("before"))
    write("top", workflow({"inner": uses("../lib/inner")}))

    command = ("eval", "top", "--sim", "tabletop", "--seeds", "0", "--out", "results")
    assert cli(*command).returncode == 0
    Path("lib/inner/scripts/words.py").write_text("NAME = 'after'")
    assert "lib/inner/scripts/words.py" in cli(*command).stderr
