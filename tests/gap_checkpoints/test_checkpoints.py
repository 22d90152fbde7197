import json
import logging
from pathlib import Path

import pytest

import gap
from gap.builder import Workflow
from gap.connector import Connector
from gap.errors import BadInput, NodeExecutionError, VerificationFailed
from gap.runtime.verify import Body, Checkpoint, Robot, World
from gap_core import hookimpl
from gap_core.events import Note, TraceSink
from gap_core.tools import tool
from tests.graphs import ABORT, by, call, cli, ref, router, subgraph, use, workflow, write

LIFTED = 'Checkpoint("lifted", "lift_sg", lambda world: world.body("cube").bottom_z > 0.1, "It must be up.")'
HEAVY = 'Checkpoint("wrong", "lift_sg", lambda world: False)'


class Hoist(Connector):
    def __init__(self):
        self.height, self.snapshots = 0.02, 0

    @tool(name="robot.lift")
    def lift(self, height):
        self.height = float(height)
        return {"height": self.height, "is_high": self.height > 0.1}

    def world(self):
        self.snapshots += 1
        return World([Body("cube", (0, 0, self.height), (0.02, 0.02, 0.02))], Robot((0, 0, 0), 1))


class Blind(Hoist):
    def world(self):
        return None


def folder_with(*checkpoints, height=0.3, file="lift_sg", source=None):
    lift = subgraph(
        {"up": call("robot.lift", height=height)}, outputs={"height": ref("up.height")}, on_error="failed"
    )
    graph = workflow(
        {"lift": use("lift_sg"), "abort": ABORT},
        "START lift",
        {"lift": by("exit", ok="done", failed="abort")},
        subgraphs={"lift_sg": lift},
    )
    folder = write("task", graph)
    (folder / "checkpoints").mkdir(exist_ok=True)
    source = source or f"from gap.runtime.verify import Checkpoint\nCHECKPOINTS = [{', '.join(checkpoints)}]"
    (folder / "checkpoints" / f"{file}.py").write_text(source)
    return folder


def run(folder, connector=None, **options):
    return gap.execute(folder, connector or Hoist(), trace=False, **options)


def verdicts(result):
    return [(each.name, each.passed) for each in result.checkpoint_results]


def test_a_checkpoint_sees_the_world_as_the_subgraph_leaves_it():
    (result,) = run(folder_with(LIFTED)).checkpoint_results
    assert (result.name, result.subgraph, result.passed) == ("lifted", "lift_sg", True)
    assert (result.eval_error, result.diagnostics, result.evaluated) == (None, {}, True)
    assert result.eval_time_s > 0


def test_warn_logs_a_failure_and_the_run_succeeds(caplog):
    result = run(folder_with(LIFTED, height=0.05), checkpoints="warn")
    assert result.success and verdicts(result) == [("lifted", False)]
    assert caplog.messages == ["Checkpoint 'lifted' of 'lift_sg' failed. It must be up."]


def lifting(*heights, checkpoint=LIFTED, wiring=None, conditional=None):
    """A workflow that calls the subgraph once for each height. It exits `high` above 0.1, or else `low`."""
    lift = subgraph(
        {"up": call("robot.lift", height=ref("in.height"))},
        "START up",
        {"up": by("is_high", true="high", false="low")},
        exits=("high", "low"),
        inputs={"height": "Any"},
    )
    nodes = {f"lift{index}": use("lift_sg", height=height) for index, height in enumerate(heights)}
    return write(folder_with(checkpoint), workflow(nodes, wiring, conditional, subgraphs={"lift_sg": lift}))


def test_by_default_the_run_goes_on_and_fails_if_the_latest_evaluation_did():
    result = run(lifting(0.05, 0.3, 0.05))
    assert [passed for _, passed in verdicts(result)] == [False, True, False]
    assert not result.success and isinstance(result.error, VerificationFailed)
    assert str(result.error) == "Checkpoint 'lifted' of 'lift_sg' failed. It must be up."


def test_a_fallback_that_passes_clears_the_failure():
    routes = {"lift0": by("exit", high="done", low="lift1")}
    result = run(lifting(0.05, 0.3, wiring="START lift0; lift1 done", conditional=routes))
    assert result.success and verdicts(result) == [("lifted", False), ("lifted", True)]


def test_a_loop_that_passes_clears_the_failure():
    class Slipping(Hoist):
        @tool(name="robot.lift")
        def lift(self, height):
            return super().lift(height if self.snapshots else 0.05)

    routes = {"lift0": by("exit", high="done", low="lift0")}
    result = run(lifting(0.3, wiring="START lift0", conditional=routes), Slipping())
    assert result.success and verdicts(result) == [("lifted", False), ("lifted", True)]


@pytest.mark.parametrize(
    ("wiring", "routes"),
    [(None, None), ("START lift0; lift1 done", {"lift0": by("exit", high="lift1", low="lift1")})],
)
def test_a_call_that_runs_anyway_does_not_clear_an_earlier_ones_failure(wiring, routes):
    result = run(lifting(0.05, 0.3, wiring=wiring, conditional=routes))
    assert isinstance(result.error, VerificationFailed)
    assert verdicts(result) == [("lifted", False), ("lifted", True)]


def test_a_run_that_fails_anyway_keeps_its_own_error(caplog):
    error = run(lifting(0.05, "very")).error
    assert isinstance(error, NodeExecutionError) and len(caplog.messages) == 1


@pytest.mark.parametrize("order", [(False, True), (True, False)])
@pytest.mark.parametrize("beside", ["branches", "copies"])
def test_a_pass_does_not_clear_the_failure_of_a_visit_beside_it(beside, order):
    inner = subgraph({}, inputs={"good": "bool"}, outputs={"good": ref("in.good")})
    if beside == "branches":
        nodes = {name: use("lift_sg", good=good) for name, good in zip("ab", order, strict=True)}
        graph = workflow(nodes, "START a done; START b done", subgraphs={"lift_sg": inner})
    else:
        nodes = {"fan": router("scripts/fan.py") | {"sends": ["a"]}, "a": use("lift_sg")}
        graph = workflow(nodes, "START fan done", subgraphs={"lift_sg": inner})
    route = [{"to": "a", "inputs": {"good": good}} for good in order]
    folder = folder_with('Checkpoint("good", "lift_sg", lambda world, outputs: outputs["good"])')
    result = run(write(folder, graph, fan=f"def run(ctx): return {{'route': {route}}}"), max_node_workers=1)
    assert isinstance(result.error, VerificationFailed) and len(result.checkpoint_results) == 2


@pytest.mark.parametrize("exits", ["'high'", "['high']"])
def test_a_checkpoint_is_evaluated_only_at_the_exits_that_it_names(exits):
    result = run(lifting(0.3, 0.05, checkpoint=f"{LIFTED[:-1]}, exits={exits})"), checkpoints="raise")
    assert result.success and verdicts(result) == [("lifted", True)]


def test_another_exit_does_not_clear_a_failure():
    result = run(lifting(0.11, 0.05, checkpoint=f"{LIFTED[:-1]}, exits=['high'])"))
    assert isinstance(result.error, VerificationFailed)


def test_the_executor_leaves_them_off_and_does_not_load_them():
    hoist = Hoist()
    with gap.WorkflowExecutor(folder_with(source="1 / 0"), hoist, trace=False) as executor:
        assert executor.execute().checkpoint_results == []
    assert hoist.snapshots == 0


def test_each_run_of_an_executor_has_its_own_results():
    with gap.WorkflowExecutor(folder_with(LIFTED), Hoist(), trace=False, checkpoints="warn") as executor:
        assert [len(executor.execute().checkpoint_results) for _ in range(2)] == [1, 1]


def test_raise_evaluates_them_all_and_on_error_does_not_catch_it():
    result = run(folder_with(HEAVY, LIFTED), checkpoints="raise")
    assert isinstance(result.error, VerificationFailed) and "'wrong'" in str(result.error)
    assert verdicts(result) == [("wrong", False), ("lifted", True)]
    assert result.exit_status is None and result.caught_errors == []


def test_they_are_not_evaluated_on_the_error_path():
    result = run(folder_with(HEAVY, height="high"), checkpoints="raise")
    assert result.exit_status == "failure" and result.checkpoint_results == []


def test_only_those_marked_validate_are_enforced():
    probe = 'Checkpoint("probe", "lift_sg", lambda world: False, validate=False)'
    result = run(folder_with(probe, LIFTED), checkpoints="raise")
    assert result.success and verdicts(result) == [("lifted", True)]


def test_a_predicate_may_take_the_outputs_and_a_default_is_left_alone():
    result = run(
        folder_with(
            'Checkpoint("a", "lift_sg", lambda world, out: out.pop("height") == 0.3)',
            'Checkpoint("b", "lift_sg", lambda world, outputs=None: outputs == {"height": 0.3})',
            'Checkpoint("c", "lift_sg", lambda world, name="cube": world.has_body(name))',
        )
    )
    assert verdicts(result) == [("a", True), ("b", True), ("c", True)]


@pytest.mark.parametrize(
    ("predicate", "said"),
    [
        (lambda world: world.body("cub"), "Did you mean 'cube'"),
        (lambda world: world.body("cube").is_grasped, "returned a method"),
        (lambda world: (False, "why"), "returned a tuple"),
        (lambda world: [world.body("cube").position[2] > 9], "returned a list"),
        (lambda world: {"held": False}, "returned a dict"),
        (lambda world: map(bool, [0]), "returned a map"),
        (lambda world: (False for _ in "a"), "returned a generator"),
        (lambda world: world.body("cube").position > 0, "ValueError"),
    ],
)
def test_a_predicate_that_raises_or_gives_no_verdict_has_failed(predicate, said):
    result = Checkpoint("a", "b", predicate).evaluate(Hoist().world())
    assert not result.passed and said in result.eval_error


def test_diagnostics_explain_a_verdict_and_cannot_change_it():
    world = Hoist().world()
    told = Checkpoint("a", "b", bool_of, diagnostics_fn=lambda w: {"z": w.body("cube").top_z}, weight=2)
    assert (told.evaluate(world).diagnostics, told.evaluate(world).weight) == ({"z": 0.04}, 2)
    broken = Checkpoint("a", "b", bool_of, diagnostics_fn=lambda w: 1 / 0).evaluate(world)
    assert broken.passed and "ZeroDivisionError" in broken.diagnostics["diagnostics_error"]


def bool_of(world):
    return True


def test_without_a_world_nothing_passes(caplog):
    result = run(folder_with(LIFTED), Blind())
    assert result.success and [(r.passed, r.evaluated) for r in result.checkpoint_results] == [(False, False)]
    assert "was not evaluated" in caplog.text


def test_without_a_world_raise_refuses_to_start():
    blind = Blind()
    assert isinstance(run(folder_with(LIFTED), blind, checkpoints="raise").error, BadInput)
    assert blind.height == 0.02


class Flaky(Hoist):
    def world(self):
        return 1 / 0 if self.height > 0.1 else super().world()


@pytest.mark.parametrize("mode", ["verify", "raise"])
def test_a_world_that_cannot_be_read_fails_the_run(mode):
    error = run(folder_with(LIFTED), Flaky(), checkpoints=mode).error
    assert isinstance(error, VerificationFailed) and "ZeroDivisionError" in str(error)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"source": "\n1 / 0"}, "line 2, does not import"),
        ({"source": "CHECKS = []"}, "no list of checkpoints"),
        ({"source": "CHECKPOINTS = [len]"}, "no list of checkpoints"),
        ({"file": "lift"}, "no subgraph 'lift'. Did you mean 'lift_sg'"),
        ('Checkpoint("a", "other", lambda world: True)', "names the subgraph 'other'"),
        ('Checkpoint("a", "lift_sg", lambda: True)', "function of (world) or (world, outputs)"),
        ('Checkpoint("a", "lift_sg", True)', "function of (world) or (world, outputs)"),
        (f"{LIFTED}, {LIFTED}", "Two checkpoints are named 'lifted'"),
        (f"{LIFTED[:-1]}, exits=['okk'])", "no normal exit of 'lift_sg'. Did you mean 'ok'"),
        (f"{LIFTED[:-1]}, exits=['failed'])", "no normal exit"),
        (f"{LIFTED[:-1]}, exits=[])", "must name one or more exits"),
    ],
)
def test_a_faulty_file_is_refused_before_anything_moves(arguments, said):
    folder = folder_with(arguments) if isinstance(arguments, str) else folder_with(**arguments)
    hoist = Hoist()
    error = run(folder, hoist).error
    assert isinstance(error, BadInput) and said in str(error) and hoist.height == 0.02
    assert [finding.code for finding in gap.validate(folder, hoist).errors] == ["bad-checkpoint"]
    assert gap.validate(folder, hoist, structure_only=True).errors == []


def test_a_file_may_import_a_helper_beside_it():
    folder_with(file="_shared", source=f"from gap.runtime.verify import Checkpoint\nALL = [{LIFTED}]")
    assert verdicts(run(folder_with(source="from _shared import ALL as CHECKPOINTS"))) == [("lifted", True)]


def test_a_subgraph_may_have_a_name_like_a_helpers():
    folder = folder_with(LIFTED.replace("lift_sg", "_sg"), file="_sg")
    write(folder, workflow({"a": use("_sg")}, subgraphs={"_sg": subgraph({})}))
    assert verdicts(run(folder)) == [("lifted", False)]


def test_a_dict_takes_no_checkpoints_from_the_working_folder(monkeypatch):
    monkeypatch.chdir(folder := folder_with(source="1 / 0"))
    assert run(json.loads((folder / "workflow.json").read_text())).success


def test_an_unknown_mode_is_refused():
    assert "Did you mean 'raise'" in str(run(folder_with(), checkpoints="rase").error)


def test_results_reach_the_trace_sinks():
    events = []

    class Listener:
        handle = close = staticmethod(events.append)

        @hookimpl
        def gap_trace_sinks(self):
            return [TraceSink("listener", lambda setup: lambda run: self)]

    run(folder_with(LIFTED), plugins=[Listener()])
    (note,) = [event for event in events if isinstance(event, Note) and event.kind == "checkpoint"]
    assert (note.ctx.node_id, note.data["name"], note.data["passed"]) == ("lift", "lifted", True)


def test_a_secret_in_a_failure_is_not_logged(caplog):
    leaky = 'Checkpoint("a", "lift_sg", lambda world: int("hunter22"), diagnostics_fn=lambda w: {"a": "hunter22"})'
    with caplog.at_level(logging.WARNING):
        result = run(folder_with(leaky), inputs={"api_key": "hunter22"})
    assert "failed" in caplog.text and "hunter22" not in caplog.text + result.checkpoint_results[0].eval_error


def test_a_replay_judges_the_recorded_world_afresh():
    assert run(folder_with(LIFTED), record="run.mpk").success
    replayed = gap.execute(folder_with(LIFTED, HEAVY), replay="run.mpk", trace=False, checkpoints="raise")
    assert verdicts(replayed) == [("lifted", True), ("wrong", False)]


@pytest.mark.parametrize(("height", "connector"), [(0.05, Hoist), (0.3, Flaky)])
def test_a_run_that_fails_verification_is_recorded_as_failed_and_replays_so(height, connector):
    live = run(folder_with(LIFTED, height=height), connector(), record="run.mcap", keep_failed=True)
    assert not Path("run.mcap").exists()
    replayed = gap.execute("task", replay="run.failed.mcap", trace=False)
    assert isinstance(replayed.error, VerificationFailed) and str(replayed.error) == str(live.error)


def test_the_builder_checks_and_saves_a_checkpoints_exits():
    flow = Workflow.load(lifting(0.05, checkpoint=""))
    Path("task/checkpoints/lift_sg.py").unlink()
    flow.subgraphs["lift_sg"].add_checkpoint("never", lambda world: False, exits=["high"])
    assert run(flow).success and run(flow.save("saved")).success
    flow.subgraphs["lift_sg"].add_checkpoint("typo", lambda world: False, exits=["hihg"])
    assert "Did you mean 'high'" in str(run(flow).error)


def test_a_cassette_without_a_world_passes_nothing():
    assert run(folder_with(LIFTED), record="run.mpk", checkpoints="off").success
    replayed = gap.execute("task", replay="run.mpk", trace=False)
    assert replayed.success and not replayed.checkpoint_results[0].evaluated
    strict = gap.execute("task", replay="run.mpk", trace=False, checkpoints="raise")
    assert isinstance(strict.error, VerificationFailed)


def test_with_no_world_the_command_line_warns_and_prints_the_results():
    graph = workflow({"a": use("lift_sg")}, subgraphs={"lift_sg": subgraph({})})
    folder = write(folder_with(LIFTED), graph)
    done = cli("run", folder, "--no-trace", "--json")
    assert done.returncode == 0 and "was not evaluated" in done.stderr
    assert json.loads(done.stdout)["checkpoint_results"][0]["passed"] is False
    assert cli("run", folder, "--no-trace", "--checkpoints", "raise").returncode == 2
