import json
import math
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gap_eval import Evaluation, Outcome
from gap_eval.junit import junit_xml
from gap_eval.messages import Failure
from gap_eval.report import print_report
from gap_eval.request import Case
from gap_eval.results import Comparison
from tests.gap_eval.dice import command
from tests.graphs import cli


def evaluation_of(wins, total, text="x"):
    failures = [None] * wins + [Failure(text, text, text)] * (total - wins)
    return Evaluation(
        text, Path("out"), [Outcome(0, Case(i), f, 0.1, {}, text) for i, f in enumerate(failures)]
    )


def test_the_command_reports_and_min_success_sets_its_status():
    arguments = command({"1": "raise"}, "0..2,9", "--out", "out", "-j1")
    done = cli(*arguments, "--junit", "ci/junit.xml")
    assert done.returncode == 1 and "4/4 run, 1 failed" in done.stderr
    for line in (
        "1 failure in act: ValueError",
        "seed 1: bad roll 1",
        "Time by node",
        """--inputs 'fates={"1":"raise"}' --seed 1\n""",
    ):
        assert line in done.stdout
    assert "3 of 4 succeeded: 75.0% (95% interval 30.1% to 95.4%)" in done.stdout
    cases = ElementTree.parse("ci/junit.xml").findall("testsuite/testcase")
    assert [(case.get("name"), len(case)) for case in cases] == [
        ("seed 0", 0),
        ("seed 1", 1),
        ("seed 2", 0),
        ("seed 9", 0),
    ]
    enough = cli(*arguments, "--min-success", "0.75", "--json")
    assert enough.returncode == 0
    assert json.loads(enough.stdout) == json.loads(Path("out/report.json").read_text())
    assert json.loads(enough.stdout)["failure_groups"] == [
        {"node": "act", "error": "ValueError", "message": "bad roll 1", "outcomes": [1]}
    ]
    assert cli(*arguments, "--min-success", "0.76").returncode == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--real franka", "never moves a real robot"),
        ("--sim dice --seed 0", "--seeds"),
        ("--sim dice --min-success 95", "from 0 to 1"),
    ],
)
def test_the_command_refuses_in_one_line(arguments, message):
    done = cli("eval", "game", *arguments.split())
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1


def test_the_report_has_a_table_by_suite_and_task(capsys):
    fates = [("a/0", None), ("a/0", Failure("grasp", "Slipped", "")), ("a/1", None), ("b/0", None)]
    outcomes = [Outcome(0, Case(i, task=task), fate, 0.1, {}, "") for i, (task, fate) in enumerate(fates)]
    evaluation = Evaluation("pick", Path("my out"), outcomes)
    print_report(evaluation, has_viewer=True)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[lines.index("Success by task") + 2 :][:4] == [
        "a 0 1 of 2 50.0% 9.5% to 90.5% 1 failure in grasp: Slipped",
        "a 1 1 of 1 100.0% 20.7% to 100.0%",
        "a all 2 of 3 66.7% 20.8% to 93.9% 1 failure in grasp: Slipped",
        "b 0 1 of 1 100.0% 20.7% to 100.0%",
    ]
    assert lines[-1] == "See them: gap viz 'my out'"
    report = evaluation.to_dict()
    assert (report["suites"]["a"]["successes"], report["tasks"]["a/0"]["episodes"]) == (2, 2)
    assert report["failure_groups"][0]["outcomes"] == ["a/0 seed 1"]


def test_only_cluster_needs_dask():
    program = "import sys; sys.modules['distributed'] = None; from gap_core.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, *command({}, "0", "--cluster", "x")], capture_output=True, text=True
    )
    assert done.returncode == 2 and "--cluster needs Dask" in done.stderr


@given(st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_the_ends_of_the_interval_are_where_the_score_test_just_rejects(counts):
    wins, total = counts
    low, high = evaluation_of(wins, total).interval
    assert 0 <= low <= wins / total <= high <= 1
    for end in {low, high} - {0, 1}:
        assert abs(wins / total - end) / math.sqrt(end * (1 - end) / total) == pytest.approx(1.959964)


@given(st.integers(0, 60), st.integers(0, 60))
def test_the_p_value_is_that_of_the_exact_binomial_test(ours, theirs):
    n = ours + theirs
    as_lopsided = sum(math.comb(n, k) for k in range(n + 1) if abs(2 * k - n) >= abs(ours - theirs))
    assert Comparison([Case(0)] * ours, [Case(1)] * theirs).p_value == pytest.approx(as_lopsided / 2**n)


@given(st.text(st.characters() | st.sampled_from('\0\x1b<&"\ud800\uffff'), min_size=1))
def test_any_text_gives_well_formed_xml(text):
    assert len(ElementTree.fromstring(junit_xml(evaluation_of(1, 2, text))).findall(".//failure")) == 1
