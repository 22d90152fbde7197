import json
import multiprocessing
import os
import signal
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from gap_core.errors import BadInput
from gap_eval import evaluate
from gap_eval.store import read_results
from tests.gap_eval.dice import ACT, command, errors, game, gone, names_in, play, stalled, start, until
from tests.graphs import cli

SAMPLE = Path(__file__).with_name("samples") / "results-v1.jsonl"


def ran():
    return [int(seed) for seed in Path("ran").read_text().split()]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_evaluation_ends_its_workers_and_the_same_command_resumes(number, request):
    # Under nohup, the command would inherit an ignored SIGHUP.
    request.addfinalizer(partial(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_DFL)))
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
    if number != signal.SIGKILL:
        assert first.returncode == 130 and "2 of 4 results are saved" in said
    until(lambda: not names_in(os.environ["TMPDIR"]))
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


def test_a_file_that_an_input_names_is_part_of_the_fingerprint():
    options = {"sim": "dice", "seeds": [0], "out": "out"}
    inputs = {"fates": {}, "gains": "gains.json", "text": "~\0" * 3000}
    Path("gains.json").write_text("1")
    evaluate("game", inputs=inputs, **options)
    Path("gains.json").write_text("2")
    with pytest.raises(BadInput, match=r"before a change to the file in\.gains"):
        evaluate("game", inputs=inputs, **options)


def test_a_package_that_was_upgraded_or_reinstalled_is_a_change_and_one_that_was_added_is_not(monkeypatch):
    Path("site/physics-1.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(Path("site").absolute())
    play({}, [0], out="out")
    Path("site/other-1.0.dist-info").mkdir()
    assert play({}, [0], out="out").successes == 1
    Path("site/physics-1.0.dist-info/RECORD").write_text("physics.py,sha256=other,1")
    with pytest.raises(BadInput, match="before a change to the package physics"):
        play({}, [0], out="out")
    Path("site/physics-1.0.dist-info/RECORD").unlink()
    Path("site/physics-1.0.dist-info").rename("site/physics-2.0.dist-info")
    with pytest.raises(BadInput, match="before a change to the package physics"):
        play({}, [0], out="out")


def test_results_that_were_cut_anywhere_or_saved_by_an_editor_are_resumed():
    results = play({}, [0, 1], out="out").folder / "results.jsonl"
    whole = results.read_bytes()
    header = whole.index(b"\n")
    for size in 1, 30, header, header + 1, header + 9, len(whole) - 1:
        results.write_bytes(whole[:size])
        assert len(read_results(results)[1]) == (size == len(whole) - 1)
    results.write_bytes(whole[:30])
    assert play({}, [0, 1], out="out").successes == len(read_results(results)[1]) == 2
    results.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n") + b"\r\n")
    assert len(read_results(results)[1]) == 2


@pytest.fixture
def small_disk(mount_disk):
    return mount_disk(mebibytes=4, may_stay_busy=True)


@pytest.mark.root
@pytest.mark.parametrize("holds", ["the results", "the episodes' files"])
def test_a_disk_that_fills_fails_no_episode_and_the_same_command_resumes(small_disk, holds, monkeypatch):
    out = small_disk / "out" if holds == "the results" else "out"
    monkeypatch.setattr(tempfile, "tempdir", None if holds == "the results" else str(small_disk))

    def fill(progress):
        if progress.done == 2:
            with suppress(OSError):
                (small_disk / "filling").write_bytes(bytes(2**22))

    with pytest.raises(BadInput, match="Make room; the same command resumes"):
        play({"5": "raise"}, range(9), out=out, on_progress=fill, trace=False)
    (small_disk / "filling").unlink()
    assert errors(play({"5": "raise"}, range(9), out=out, trace=False)) == [
        *[None] * 5,
        "ValueError",
        *[None] * 3,
    ]


def test_two_evaluations_never_share_a_folder():
    def second(progress):
        with pytest.raises(BadInput, match="Another evaluation is using"):
            play({}, [0], out="out")
        assert Path("out/results.jsonl").exists()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        play({}, [0], out="out", on_progress=second)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_made_meanwhile_keeps_no_worker_and_does_not_lock_the_folder():
    fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    before, ours = set(psutil.Process().children()), set()

    def start_fork(progress):
        if progress.done == 1:
            ours.update(set(psutil.Process().children()) - before)
            fork.start()

    try:
        play({}, [0], out="out", on_progress=start_fork)
        assert ours and all(gone(process.pid) for process in ours)
        assert play({}, [0], out="out").successes == 1
    finally:
        fork.kill()
        fork.join()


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


def test_the_sample_of_version_2_opens():
    _, (good, bad) = read_results(SAMPLE.with_name("results-v2.jsonl"))
    assert good.success and "gains.txt" in good.files_read
    assert (bad.failure.node, bad.failure.error) == ("done", "FalseSuccess")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "needs a newer gap-eval"),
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
