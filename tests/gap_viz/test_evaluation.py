"""The page of an evaluation."""

import json
import re
from pathlib import Path

import pytest

from gap_trace.viz.export import export
from gap_trace.viz.library import Library
from tests.gap_eval import dice
from tests.gap_viz.helpers import EVALUATION, heading
from tests.graphs import cli

expect = pytest.importorskip("playwright.sync_api").expect


def test_an_evaluation_has_the_terminals_groups_which_lead_to_their_runs_and_output(view, monkeypatch):
    Path("site").mkdir()
    dice.install(Path("site"))
    dice.game()
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    printed = cli(
        *dice.command({"1": "raise", "2": "miss", "3": "raise", "5": "segfault"}, "0..5", "-j1")
    ).stdout
    folder = re.search("See them: gap viz (.*)", printed)[1]

    page = view()
    expect(page.locator(".rate")).to_contain_text("2 of 6 succeeded: 33.3%95% interval 9.7% to 70.0%")
    titles = re.findall(r"(?m)^\d+ failures? .*", printed)
    assert len(titles) == 3
    expect(page.locator(".group h3")).to_have_text(titles)
    page.get_by_role("link", name="Runs").click()
    expect(page.locator("a.tr")).to_have_text([re.compile(f"{folder}game.*2 of 6 succeeded")])
    page.locator("a.tr").click()

    page.get_by_role("link", name="seed 5").click()
    expect(page.locator(".trail").first).to_contain_text("act: CrashedIts process was killed by signal 11")
    expect(heading(page)).to_have_text("act")
    page.get_by_role("button", name="Output").click()
    expect(page.locator(".output")).to_contain_text(
        re.compile("the fate is segfault.*Segmentation fault", re.S)
    )
    expect(page.get_by_role("dialog").locator(".command")).to_contain_text("--seed 5")
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    expect(page.locator(".ways")).to_contain_text(f"gap run game --replay {folder}/failures/seed_5")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Evaluation").click()
    page.get_by_role("searchbox", name="Filter the failures").fill("roll 3")
    expect(page.locator(".episode .name")).to_have_text(["seed 3"])

    Path("page.html").write_text(export(Library([Path(folder)])).html, encoding="utf-8")
    page.goto(Path("page.html").absolute().as_uri())
    page.get_by_role("button", name="Output").first.click()
    expect(page.locator(".output")).to_contain_text("the fate is raise")


def test_an_unfinished_evaluation_is_followed_and_has_a_table_by_suite_and_task(view):
    header, *outcomes = EVALUATION.read_text().splitlines()
    Path("out").mkdir()
    Path("out/results.jsonl").write_text("\n".join([header, *outcomes, ""]))
    page = view("out")
    expect(page.locator(".top")).to_contain_text("gameUnfinished evaluation")
    expect(page.locator(".group h3")).to_have_text("1 failure in act: ValueError")

    good, bad = map(json.loads, outcomes)
    tasks = [("libero_object/3", bad), ("libero_object/0", good), ("libero_goal/1", good)]
    lines = [json.dumps(outcome | {"case": {"seed": 0, "task": task}}) for task, outcome in tasks]
    Path("out/results.jsonl").write_text("\n".join([header, *lines, ""]))
    expect(page.locator(".worded").first.locator(".tr:not(.th)")).to_have_text(
        [
            "libero_object01 of 1100.0%20.7% to 100.0%",
            "libero_object30 of 10.0%0.0% to 79.3%1 failure in act: ValueError",
            "libero_objectall1 of 250.0%9.5% to 90.5%1 failure in act: ValueError",
            "libero_goal11 of 1100.0%20.7% to 100.0%",
        ]
    )
    expect(page.locator(".episode .name")).to_have_text("libero_object/3 seed 0")
    page.set_viewport_size({"width": 640, "height": 900})
    failure = page.locator(".worded").get_by_text("1 failure in act").first
    assert failure.bounding_box()["width"] > 400
