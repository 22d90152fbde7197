"""Evaluating on the tasks of a benchmark."""

import json
from concurrent.futures import Future

import pytest

from gap.errors import BadInput
from gap_eval.messages import Episode, Reply, decode, encode
from gap_eval.pool import run_all
from tests.gap_eval.dice import play
from tests.graphs import cli


def test_every_task_of_each_suite_runs_on_all_its_seeds_and_is_reported():
    sims = ("--sim", "cup_red/*", "--sim", "cup_blue/2")
    report = json.loads(
        cli("eval", "game", *sims, "--inputs", 'fates={"11": "miss"}', "-j1", "--json").stdout
    )
    assert {name: each["successes"] for name, each in report["tasks"].items()} == {
        "cup_red/1": 2,
        "cup_red/2": 3,
        "cup_blue/2": 3,
    }
    assert list(report["suites"]) == ["cup_red", "cup_blue"]
    (failed,) = [each for each in report["outcomes"] if not each["success"]]
    assert failed["command"].endswith("--sim cup_red/1 --seed 1")


def test_a_benchmarks_own_verdict_decides_whatever_the_workflow_says():
    arguments = ("eval", "game", "--sim", "judged_red/1", "--inputs", 'fates={"11": "miss"}', "-j1")
    report = json.loads(cli(*arguments, "--json").stdout)
    late, unsure, wrong = report["outcomes"]
    assert late["success"] and unsure["success"] and wrong["failure"]["error"] == "FalseSuccess"
    assert "The task is done, but the workflow failed" in unsure["warnings"][0]
    assert (report["successes"], report["suites"]["judged_red"]["within_step_limit"]) == (2, 1)
    assert "In step limit" in cli(*arguments).stdout


@pytest.mark.parametrize(
    ("sim", "seeds", "message"),
    [("cup_red/*", "0..3", "cup_red/1 has no seed 3."), (["cup_red/1", "dice"], "0", "Give --sim one scene")],
)
def test_what_a_benchmark_does_not_have_is_refused_before_any_episode(sim, seeds, message):
    with pytest.raises(BadInput, match=message):
        play({}, seeds, sim=sim)


class TakingTurns:
    """Two workers that finish alternately."""

    def __init__(self):
        self.tasks = []

    def width(self):
        return 2

    def submit(self, packed_episode):
        self.tasks.append(decode(packed_episode, Episode).task)
        (future := Future()).set_result(None)
        return future

    def collect(self, future):
        return encode(Reply())


def test_a_worker_keeps_to_its_task_and_shares_one_only_at_the_end():
    pool, work = TakingTurns(), list("aaabbbcccc")
    done = run_all(pool, work, lambda task: Episode(0, task=task), lambda task: task)
    assert sorted(task for task, _ in done) == work
    assert ("".join(pool.tasks[::2]), "".join(pool.tasks[1::2])) == ("aaacc", "bbbcc")
