"""`gap explain` and `gap resume`, and resuming in the simulator."""

import json
import shlex
import shutil
from pathlib import Path

from click.testing import CliRunner

import gap
import gap_codec as codec
from gap.errors import GraspFailed
from gap_core.cli import cli as shell
from gap_robot_connector import example
from gap_trace.reader import open_trace
from tests.gap_trace.helpers import SAMPLES
from tests.graphs import ABORT, Bench, by, call, cli, ref, script, steps, subgraph, use, workflow, write


def gap_command(*arguments):
    return CliRunner().invoke(shell, list(map(str, arguments)))


def explained(trace):
    return json.loads(gap_command("explain", trace, "--json").stdout)


def test_a_run_that_was_stopped_is_explained_so_and_a_pause_says_when_it_is_in_the_replayed_part():
    write(
        "task", workflow({"a": script("scripts/a.py"), "b": script("scripts/a.py")}), a="def run(ctx): pass"
    )
    assert "replayed" not in cli("run", "task", "--break", "b", "--trace-dir", "paused", input="q\n").stderr
    assert "task was stopped after" in gap_command("explain", "paused").stdout
    assert "This is in the replayed part." in cli("resume", "paused", "--break", "a", input="q\n").stderr


def test_a_failed_run_names_the_command_that_explains_it_and_that_names_those_that_go_further(monkeypatch):
    graph = workflow({"a": call("own.double", n=ref("in.n")), "b": script("scripts/b.py", n=ref("a.n"))})
    write("ma tâche", graph, b="def run(ctx, n):\n    return {'share': 1 / (n - 4)}")
    Path("own.py").write_text(
        "from gap_core.tools import tool\n@tool('own.double', external=True)\ndef f(n): return {'n': 2 * n}"
    )
    failed = gap_command("run", "ma tâche", "--tools", "own.py", "--inputs", "n=2", "--trace-dir", "un été")
    suggested = shlex.split(failed.stdout.splitlines()[-1].partition(": ")[2])
    assert failed.exit_code == 1 and suggested == ["gap", "explain", "un été"]

    text = gap_command(*suggested[1:]).stdout
    assert "at b@0 (scripts/b.py)" in text and "ZeroDivisionError" in text and "\n  n: 4\n" in text
    assert "at ma tâche/scripts/b.py:2: return {'share': 1 / (n - 4)}" in text
    commands = {name: shlex.split(line)[1:] for name, line in explained("un été")["commands"].items()}
    assert "ZeroDivisionError" in gap_command(*commands["replay"]).stderr

    write("ma tâche", graph, b="def run(ctx, n): return {'share': 1 / n}")
    assert json.loads(gap_command(*commands["resume"], "--json").stdout)["outputs"]["b"] == {"share": 0.25}
    monkeypatch.chdir("ma tâche")  # The tool file was named from the first folder.
    assert gap_command("resume", "../un été").exit_code == 0
    Path("workflow.json").rename("moved.json")
    assert "--workflow" in gap_command("resume", "../un été").stderr
    assert gap_command("resume", "../un été", "--workflow", "moved.json").exit_code == 0


def test_a_failure_of_an_evaluation_resumes_with_the_users_files_and_not_their_copies():
    graph = workflow({"a": call("robot.open_gripper"), "b": script("scripts/b.py"), "c": call("own.one")})
    write("w", graph, b="def run(ctx): return {'share': 1 / 0}")
    Path("w/own.py").write_text("from gap_core.tools import tool\n@tool('own.one')\ndef f(): return 1")
    flags = ["--sim", "tabletop", "--seeds", 4, "--tools", "w/own.py", "--out", "results"]
    assert cli("eval", "w", *flags).returncode == 1
    found = explained("results/failures/seed_4")
    assert [place["file"] for place in found["cause"]["visit"]["raised_at"]] == ["w/scripts/b.py"]
    commands = {name: shlex.split(line)[1:] for name, line in found["commands"].items()}
    assert "ZeroDivisionError" in gap_command(*commands["replay"]).stderr
    write("w", graph, b="def run(ctx): return {}")
    assert json.loads(gap_command(*commands["resume"], "--json").stdout)["outputs"]["c"] == 1


def test_explain_tells_the_cause_from_what_the_run_recovered_from():
    graph = workflow(
        {"pick": use("pick"), "abort": ABORT},
        "START pick",
        {"pick": by("exit", ok="done", failed="pick", empty="abort")},
        subgraphs={
            "pick": subgraph(
                steps("feel"),
                "START feel",
                {"feel": by("go", ok="ok", no="empty")},
                ("ok", "empty"),
                on_error="failed",
            )
        },
    )
    gap.execute(graph, tools=[Bench(feel=[GraspFailed("It \x1b[2Jslipped."), "no"])], trace_dir="t")
    found = explained("t")
    assert (found["cause"]["visit"]["address"], found["resume_at"]) == ("pick@1/feel@0", "pick@1/feel@0")
    assert [each["address"] for each in found["recovered"]] == ["pick@0/feel@0"]
    assert list(found["commands"]) == ["view"]  # Its workflow has no file.
    text = gap_command("explain", "t").stdout
    assert 'pick@1 gave "empty".\n  The run came to abort@0.' in text and "resume='t'" in text
    assert "\x1b" not in text and "made in Python" in gap_command("resume", "t").stderr


def test_explain_opens_any_trace_and_refuses_what_is_none():
    assert explained(SAMPLES / "version-1")["state"] == "succeeded"
    killed = explained(SAMPLES / "killed-1")
    assert killed["cause"]["kind"] == "killed" and "too old" in killed["cannot_resume"]
    assert "too old" in gap_command("explain", SAMPLES / "killed-1").stdout
    for command in ("explain", "resume"):
        refused = gap_command(command, ".")
        assert refused.exit_code == 2 and "is not a trace" in refused.stderr


def test_the_demo_is_killed_and_resumed_in_new_processes_and_ends_in_the_same_world():
    with gap.connector.sim("tabletop", seed=3) as sim:
        assert gap.execute(example("pack-bin"), sim, trace_dir="unbroken").success
        world = codec.pack([sim.world().to_data(), sim.snapshot()])

    shutil.copytree(example("pack-bin"), "demo")
    plan = Path("demo/scripts/plan_drop.py")
    source = plan.read_text()
    plan.write_text(
        source + "\n_run = run\ndef run(ctx, **inputs):\n"
        "    import os\n    return os.kill(os.getpid(), 9) if 'place@1' in ctx.address else _run(ctx, **inputs)\n"
    )
    assert cli("run", "demo", "--sim", "tabletop", "--seed", 3, "--trace-dir", "killed").returncode == -9
    assert explained("killed")["cause"]["visit"]["address"] == "place@1/plan@0"
    plan.write_text(source)
    assert cli("resume", "killed", "--trace-dir", "resumed").returncode == 0
    assert gap_command("trace-diff", "unbroken", "resumed", "--tolerance", 0).exit_code == 0

    for address in ("grasp@1/lift@0", open_trace("resumed").visits[-1].address):
        with gap.connector.sim("tabletop") as sim:
            result = gap.execute("demo", sim, resume="resumed", resume_from=address, trace=False)
            assert result.success and all(each.passed for each in result.checkpoint_results)
            assert codec.pack([sim.world().to_data(), sim.snapshot()]) == world


def test_a_kill_that_lost_the_last_picture_resumes_from_the_visit_that_took_it():
    graph = workflow(
        {
            "open": call("robot.open_gripper"),
            "look": call("robot.get_observation"),
            "die": script("scripts/die.py"),
        }
    )
    write("w", graph, die="import os\ndef run(ctx): os.kill(os.getpid(), 9)")
    assert cli("run", "w", "--sim", "tabletop", "--trace-dir", "killed").returncode == -9
    shutil.rmtree("killed/node_data", ignore_errors=True)  # The kill may have come before it was made.
    write("w", graph, die="def run(ctx): pass")
    assert explained("killed")["resume_at"] == "look@0"
    assert "no later than --from look@0" in gap_command("resume", "killed", "--from", "die").stderr
    assert gap_command("resume", "killed").exit_code == 0
