import json
import subprocess
from pathlib import Path

import psutil
import pytest

import gap
from gap_core.errors import BadInput
from gap_eval import evaluate
from tests.gap_eval.dice import ACT, GRAPH, command, errors, game, names_in, play
from tests.graphs import ABORT, by, call, cli, ref, script, subgraph, use, workflow, write


def test_failures_are_grouped_by_node_and_error_and_only_they_keep_a_trace():
    evaluation = play({1: "miss", 2: "raise", 4: "raise"}, range(6))
    assert (evaluation.successes, evaluation.success_rate) == (3, 0.5)
    groups = [(g.node, g.error, [o.case.seed for o in g.outcomes]) for g in evaluation.failure_groups]
    assert groups == [("act", "ValueError", [2, 4]), ("act", "False -> abort", [1])]
    assert evaluation.failure_groups[0].message == "bad roll 2"
    assert {node: spent.visits for node, spent in evaluation.node_times.items()} == {
        "roll": 6,
        "act": 6,
        "done": 3,
        "abort": 1,
    }
    assert names_in(evaluation.folder / "failures") == ["seed_1", "seed_2", "seed_4"]
    trace = evaluation.folder / evaluation.outcomes[2].trace
    assert "bad roll 2" in (trace / "dag_trace.json").read_text()
    assert (trace / "output.txt").read_text().count("the fate is") == 1
    assert names_in("game") == ["scripts", "workflow.json"]
    assert (trace / "node_data/roll/request.json").samefile(trace / "node_data/roll/resolved_inputs.json")


def test_a_crashed_or_hung_episode_is_one_failure_and_costs_no_other():
    evaluation = play({0: "hang", 2: "segfault", 4: "exit", 5: "kill"}, range(8), processes=2, timeout_s=3)
    assert errors(evaluation) == ["TimedOut", None, "Crashed", None, "Crashed", "Crashed", None, None]
    hung, segfault, exited, killed = (o for o in evaluation.outcomes if o.failure)
    assert {o.failure.node for o in (hung, segfault, exited, killed)} == {"act"}
    assert "signal 11" in segfault.failure.message and "status 0" in exited.failure.message
    for outcome in hung, segfault:
        assert (
            f'"{Path("game/scripts/act.py").resolve()}", line'
            in (evaluation.folder / outcome.trace / "output.txt").read_text()
        )
    assert (evaluation.folder / hung.trace / "journal.jsonl").exists()


def test_an_error_that_on_error_routed_to_a_failure_takes_the_blame():
    inner = subgraph(
        {"act": script("scripts/act.py", seed=ref("in.seed"), fates={"0": "raise"})},
        inputs={"seed": "int"},
        on_error="bad",
    )
    nodes = {"roll": call("sim.roll"), "go": use("inner", seed=ref("roll.seed")), "abort": ABORT}
    write(
        "game",
        workflow(
            nodes, "START roll go", {"go": by("exit", ok="done", bad="abort")}, subgraphs={"inner": inner}
        ),
    )
    evaluation = evaluate("game", sim="dice", seeds=[0, 1], processes=1, trace=False)
    assert [(g.node, g.error) for g in evaluation.failure_groups] == [("inner.act", "ValueError")]
    assert "inner.act" in evaluation.node_times and "go" not in evaluation.node_times


@pytest.mark.parametrize("routed", [False, True])
def test_a_used_workflow_is_blamed_on_the_error_that_it_caught_unless_it_recovered(routed, monkeypatch):
    monkeypatch.delenv("GAP_DISABLE_PLUGINS")
    act = script("scripts/root.py", seed=ref("in.seed"))
    nodes = {"first": use("inner", seed=0), "second": use("inner", seed=ref("in.seed"))}
    skill = workflow(
        {**nodes, "judge": call("sim.roll"), "abort": ABORT, "wrong": ABORT},
        "START first",
        {
            "first": by("exit", ok="done", bad="second"),
            "second": by("exit", ok="judge", bad="abort"),
            "judge": by("seed", **{"2": "wrong", "3": "done"}),
        },
        subgraphs={"inner": subgraph({"act": act}, inputs={"seed": "int"}, on_error="bad")},
    )
    write("game", skill, root="import math\ndef run(ctx, seed): return {'root': math.sqrt(seed - 2)}")
    Path("game/workflow.json").rename("game/skill.json")
    top = {"roll": call("sim.roll"), "go": {"type": "workflow", "use": "skill.json"}}
    top["go"]["inputs"] = {"seed": ref("roll.seed")}
    routes = {"go": by("exit", done="done", abort="abort", wrong="abort")}
    write("game", workflow({**top, "abort": ABORT}, "START roll go", routes) if routed else workflow(top))
    evaluation = evaluate("game", sim="dice", seeds=[1, 2], processes=1, trace=False)
    assert [(each.failure.node, each.failure.error) for each in evaluation.outcomes] == [
        ("go.inner.act", "ValueError"),
        ("go", "wrong -> abort" if routed else "WorkflowFailed"),
    ]


def test_a_crash_that_on_error_routed_to_a_success_end_takes_the_blame():
    inner = subgraph({"act": script("scripts/act.py", seed=0, fates={"0": "raise"})}, on_error="bad")
    write("game", workflow({"go": use("inner")}, subgraphs={"inner": inner}))
    (group,) = evaluate("game", sim="dice", seeds=[0], trace=False).failure_groups
    assert (group.node, group.error, group.message) == ("inner.act", "ValueError", "bad roll 0")


def test_an_episode_whose_checkpoint_failed_is_a_failure_or_under_warn_is_reported():
    inner = subgraph({"roll": call("sim.roll")})
    write("game", workflow({"go": use("inner")}, subgraphs={"inner": inner}))
    Path("game/checkpoints").mkdir()
    Path("game/checkpoints/inner.py").write_text(
        "from gap.runtime.verify import Checkpoint\n"
        "CHECKPOINTS = [Checkpoint('low', 'inner', lambda world: world.time_s < 1)]"
    )
    done = cli("eval", "game", "--sim", "dice", "--seeds", "0..2", "-j1")
    assert done.returncode == 1 and "1 of 3 succeeded" in done.stdout
    assert "2 failures in go: VerificationFailed" in done.stdout
    done = cli("eval", "game", "--sim", "dice", "--seeds", "0..2", "-j1", "--checkpoints", "warn")
    warning = "2 successes with a warning: Checkpoint 'low' of 'inner' failed.\n  seed 1, seed 2\n"
    assert warning in done.stdout and "3 of 3 succeeded" in done.stdout


def test_the_checkpoint_that_was_never_put_right_takes_the_blame():
    nodes = {"first": use("retried"), "again": use("retried"), "grasp": use("grasp"), "place": use("place")}
    subgraphs = {name: subgraph({}) for name in ("retried", "grasp", "place")}
    write("game", workflow(nodes, subgraphs=subgraphs))
    Path("game/checkpoints").mkdir()
    for name, verdicts in ("retried", [False, True]), ("grasp", [False]), ("place", [False]):
        Path(f"game/checkpoints/{name}.py").write_text(
            f"from gap.runtime.verify import Checkpoint\nverdicts = iter({verdicts})\n"
            f"CHECKPOINTS = [Checkpoint('holds', {name!r}, lambda world: next(verdicts))]"
        )
    (group,) = evaluate("game", sim="dice", seeds=[0], trace=False).failure_groups
    assert (group.node, group.error) == ("grasp", "VerificationFailed")


def test_a_success_that_the_simulator_disputes_is_a_failure_and_is_counted():
    done = cli(*command({"2": "miss"}, "0..3", "-j1", "--out", "out", "--sim", "even"))
    assert done.returncode == 1 and "2 failures in done: FalseSuccess" in done.stdout
    assert "seed 1: The workflow reported success, but the simulator disagrees: 1 is odd." in done.stdout
    assert "1 of 4 succeeded" in done.stdout and "Another 2 claimed success falsely" in done.stdout
    assert json.loads(Path("out/report.json").read_text())["false_successes"] == 2
    assert Path("out/failures/seed_3/dag_trace.json").exists()


def test_a_scene_with_one_task_is_judged_and_the_tabletop_is_not(monkeypatch):
    monkeypatch.delenv("GAP_DISABLE_PLUGINS")
    write("idle", workflow({}))
    scene = Path(__file__).parents[1] / "gap_robot_connector/samples/cell/scene.json"
    (outcome,) = evaluate("idle", sim=scene, seeds=[0], trace=False).outcomes
    assert outcome.failure.error == "FalseSuccess" and "is not in the bin" in outcome.failure.message
    assert evaluate("idle", sim="drawer", seeds=[0], trace=False).false_successes == 1
    assert evaluate("idle", sim="tabletop", seeds=[0], trace=False).successes == 1


def test_the_printed_command_repeats_the_failure_with_the_same_inputs():
    inputs = {
        "a": "two words; $(x) 'q'",
        "b": "12",
        "c": "true",
        "d": {"k": [1.5, None]},
        "e": "é\n\x1b",
        "f": 10**30,
        "g": "",
    }
    source = "import json\ndef run(ctx, given):\n    raise ValueError(json.dumps(given))"
    write(
        "my gräph's",
        workflow({"act": script("scripts/act.py", given={k: ref(f"in.{k}") for k in inputs})}),
        act=source,
    )
    (outcome,) = evaluate(
        "my gräph's", sim="dice", seeds=[7], inputs=inputs, max_calls={"planning": 3}, trace=False
    ).outcomes
    assert json.loads(outcome.failure.message) == inputs
    assert "--max-calls planning=3 --no-trace" in outcome.command and outcome.command.endswith("--seed 7")
    again = subprocess.run(outcome.command, shell=True, capture_output=True, text=True)
    assert again.returncode == 1 and outcome.failure.message in again.stderr


def test_a_secret_is_in_no_saved_file(monkeypatch):
    monkeypatch.setenv("GAP_CLOUD_KEY", "hunter2-cloud")
    evaluation = play({0: "raise", 1: "exit", "api_key": "hunter2-key"}, range(2), junit="out.xml")
    assert errors(evaluation) == ["ValueError", "Crashed"]
    saved = [Path("out.xml"), *(file for file in evaluation.folder.rglob("*") if file.is_file())]
    assert [file for file in saved if b"hunter2" in file.read_bytes()] == []


def test_workers_open_no_port_and_an_edit_made_meanwhile_changes_no_episode(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    Path("beside.txt").write_text("here")
    checks = (
        "    assert (Path(__file__).parents[2] / 'beside.txt').read_text() == open('beside.txt').read()\n"
    )
    game(
        act=ACT.replace(
            "    visits.append", checks + "    assert os.environ['OPENBLAS_NUM_THREADS']\n    visits.append"
        )
    )
    before, sockets = set(psutil.Process().children(recursive=True)), []
    ours = set(psutil.Process().net_connections("inet"))

    def meddle(progress):
        game(act="broken")
        for process in set(psutil.Process().children()) - before:
            sockets.append(
                [*process.net_connections("inet"), *set(psutil.Process().net_connections("inet")) - ours]
            )

    assert play({}, range(4), on_progress=meddle).successes == 4
    assert sockets == [[]] * 12  # At each outcome, the worker and two watchdog shells.
    assert set(psutil.Process().children()) <= before


def test_two_workflows_are_compared_on_the_same_seeds():
    game("worse", ACT.replace('fate != "miss"', "seed < 2"))
    evaluation = play({0: "miss"}, range(12), against="worse")
    assert (evaluation.successes, evaluation.against.successes) == (11, 2)
    assert [case.seed for case in evaluation.comparison.only_this] == list(range(2, 12))
    assert [case.seed for case in evaluation.comparison.only_other] == [0]
    assert evaluation.comparison.p_value == pytest.approx(2 * 12 / 2**11)
    assert "gap run worse " in evaluation.against.outcomes[5].command


def test_cassettes_are_replayed_and_one_that_does_not_fit_is_one_failure():
    Path("cassettes").mkdir()
    for seed in 0, 1:
        with gap.connector.sim("dice", seed=seed) as sim:
            assert gap.execute(
                "game", sim, {"fates": {}}, record=f"cassettes/{seed} [a].mcap", trace=False
            ).success
    Path("cassettes/torn.mcap").write_bytes(b"torn")
    options = {"replay": "cassettes/*.mcap", "inputs": {"fates": {"1": "raise"}}, "processes": 1}
    evaluation = evaluate("game", **options)
    assert errors(evaluation)[:2] == [None, "ValueError"] and evaluation.successes == 1
    assert evaluation.outcomes[1].command.endswith("--replay 'cassettes/1 [a].mcap'")
    assert (
        evaluation.outcomes[2].failure.message.count("torn.mcap")
        and "gap-eval-" not in evaluation.outcomes[2].failure.message
    )
    Path("cassettes/torn.mcap").write_bytes(Path("cassettes/0 [a].mcap").read_bytes())

    def no_stale_report(progress):
        assert progress.latest is None or not (progress.folder / "report.json").exists()

    fixed = evaluate("game", **options, out=evaluation.folder, on_progress=no_stale_report)
    assert fixed.successes == 2 and len(names_in(fixed.folder / "failures")) == 1
    with pytest.raises(BadInput, match="fates"):
        evaluate("game", replay="cassettes/[01]*.mcap", processes=1)


def test_what_would_fail_every_episode_is_refused_and_leaves_nothing():
    with pytest.raises(BadInput, match="no sim connector for 'dise'"):
        play({}, range(1000), sim="dise")
    assert not list(Path().glob("outputs/*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"real": "franka"}, "never moves a real robot"),
        ({"sim": None}, "Say what to run on"),
        ({"replay": "x.mcap"}, "not both"),
        ({"sim": None, "seeds": None, "replay": "none/*.mcap"}, "No file matches"),
        ({"seeds": "5..1"}, "rising ranges"),
        ({"seeds": "0..99999999999999"}, "between 1 and 1,000,000"),
        ({"seeds": []}, "between 1 and"),
        ({"seeds": 100}, "Give several"),
        ({"seeds": [-1]}, "not a seed"),
        ({"processes": 0}, "at least 1"),
        ({"timeout_s": float("nan")}, "--timeout"),
        ({"cluster": ""}, "scheduler's address"),
        ({"record": "a.mcap"}, "records no cassette"),
        ({"tools": [print]}, "cannot be sent"),
        ({"inputs": {"x": {1: 2}}}, "cannot be sent as JSON"),
        ({"max_cals": 3}, "Did you mean 'max_calls'"),
        ({"send": "absent"}, "not a file or a folder"),
        ({"against": GRAPH}, "Save the workflow"),
        ({"against": "absent"}, "There is no absent"),
        ({"out": "game"}, "holds other files"),
        ({"out": "game/workflow.json"}, "Cannot write"),
        ({"junit": "game"}, "Cannot write game"),
    ],
)
def test_bad_input_is_refused_with_a_reason(options, message):
    with pytest.raises(BadInput, match=message):
        evaluate("game", **{"sim": "dice", "seeds": [0], **options})
    assert json.loads(Path("game/workflow.json").read_text()) == GRAPH


def test_a_worker_with_another_version_of_a_plugin_is_refused(site):
    metadata = site / "dice-1.0.dist-info/METADATA"
    text = metadata.read_text()
    try:
        with pytest.raises(BadInput, match=r"gap-dice 2\.0, not 1\.0"):
            play({}, [0], on_progress=lambda progress: metadata.write_text(text.replace("1.0", "2.0")))
    finally:
        metadata.write_text(text)


def test_no_episode_calls_a_real_tool_unless_that_is_allowed(monkeypatch):
    monkeypatch.delenv("GAP_DISABLE_PLUGINS")
    switched = Path("switched").absolute()
    Path("lamp.py").write_text(
        "from gap_core.tools import tool\n"
        f"@tool(name='lamp.switch', tags='real')\ndef switch(): open({str(switched)!r}, 'w').close()"
    )
    graph = write("lit", workflow({"switch": call("lamp.switch")}))
    options = {"sim": "dice", "seeds": [0], "tools": ["lamp.py"]}
    (refused,) = evaluate(graph, **options).outcomes
    assert "--allow-real-tools" in refused.failure.message and not switched.exists()
    assert evaluate(graph, allow_real_tools=True, **options).success_rate == 1 and switched.exists()
