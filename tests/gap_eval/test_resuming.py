import json
import os
import signal
from pathlib import Path

import pytest

from gap_core.errors import BadInput
from gap_eval.store import read_results
from tests.gap_eval.dice import ACT, command, errors, game, gone, names_in, play, stalled, start, until
from tests.graphs import cli

SAMPLE = Path(__file__).with_name("samples") / "results-v1.jsonl"


def ran():
    return [int(seed) for seed in Path("ran").read_text().split()]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_evaluation_ends_its_workers_and_the_same_command_resumes(number):
    arguments = command(
        {"1": "raise", "2": "stall", "stalled": "stalled", "log": "ran"}, "0..3", "-j1", "--json"
    )
    with start(*arguments) as first:
        _, episode = stalled("stalled")
        (results,) = Path("outputs").glob("*/results.jsonl")
        until(lambda: len(read_results(results)[1]) == 2)
        first.send_signal(number)
        said = first.communicate()[1]
    until(lambda: gone(episode))
    if number == signal.SIGINT:
        assert first.returncode == 130 and "2 of 4 results are saved" in said
        assert names_in(os.environ["TMPDIR"]) == []
    with results.open("a") as file:
        file.write('{"graph": 0, "ca')
    second = cli(*arguments)
    assert "Resuming" in second.stderr
    assert [each["success"] for each in json.loads(second.stdout)["outcomes"]] == [True, False, True, True]
    assert ran() == [0, 1, 2, 2, 3] and len(read_results(results)[1]) == 4


def test_a_finished_evaluation_is_run_afresh_unless_its_folder_is_named():
    first, second = (play({"log": "ran"}, [0]) for _ in range(2))
    assert first.folder != second.folder and ran() == [0, 0]
    assert errors(play({"log": "ran"}, [0, 1], out=first.folder)) == [None, None] and ran() == [0, 0, 1]


def test_results_from_before_a_change_are_refused_and_kept(monkeypatch, site):
    play({}, [0], out="game/out", junit="game/junit.xml")
    saved = Path("game/out/results.jsonl").read_bytes()

    def again(fates={}, **options):  # noqa: B006
        return play(fates, [0], out="game/out", junit="game/junit.xml", **options)

    def refused(what, **options):
        with pytest.raises(BadInput, match=f"before a change to {what}"):
            again(**options)

    Path("game/dag_trace.json").write_text("what a run leaves behind is no change")
    assert again(processes=2).successes == 1
    refused("an option or input", fates={0: "miss"})
    refused("an option or input", max_node_workers=2)
    refused("the choice of workflow", against="game")
    with monkeypatch.context() as patch:
        patch.setenv("GAP_MAX_SIM_STEPS", "5")
        refused("a GAP_")
    source = (site / "dice_plugin.py").read_text()
    (site / "dice_plugin.py").write_text(source + "# edited")
    refused("the plugin 'dice'")
    (site / "dice_plugin.py").write_text(source)
    game(act=ACT + "# edited")
    refused("game/scripts/act.py")
    assert Path("game/out/results.jsonl").read_bytes() == saved


def test_two_evaluations_never_share_a_folder():
    def second(progress):
        with pytest.raises(BadInput, match="Another evaluation is using"):
            play({}, [0], out="out")
        assert Path("out/results.jsonl").exists()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        play({}, [0], out="out", on_progress=second)


def test_the_sample_of_version_1_opens():
    fingerprint, (good, bad) = read_results(SAMPLE)
    assert "game/workflow.json" in fingerprint
    assert good.success and good.node_times["act"].visits == 1
    assert (bad.case.seed, bad.failure.node, bad.failure.error, bad.trace) == (
        1,
        "act",
        "ValueError",
        "failures/seed_1",
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "needs a newer gap-eval"),
        ('"seed": 1', '"seed": [', "line 3"),
        ("gap-eval", "other", "line 1"),
    ],
)
def test_a_newer_damaged_or_foreign_file_is_refused_and_left_alone(old, new, message):
    Path("out").mkdir()
    Path("out/results.jsonl").write_text(text := SAMPLE.read_text().replace(old, new))
    with pytest.raises(BadInput, match=message):
        play({}, [0], out="out")
    assert Path("out/results.jsonl").read_text() == text
