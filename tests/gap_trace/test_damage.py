"""A damaged trace gives a result or a message, to trace-diff and to the viewer alike."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from gap_core.cli import cli
from tests.gap_trace.helpers import SAMPLES, read

SAMPLE = SAMPLES / "version-1"
JUNK = st.sampled_from(
    [
        *("null", "7", "-1.5", "true", '"x"', '"look"', '"\\ud800"', "[]", "[[]]", "{}", "NaN", "1e999"),
        *("9" * 400, "[" * 600 + "]" * 600, "", '"'),
    ]
)


def places_in(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list) and key != "plugins":
            yield from places_in(item)


def documents(form):
    """The file to damage, and what it holds."""
    dag = read(SAMPLE / "dag_trace.json")
    if form == "value":
        return "node_data/look/iters/001/output.json", [read(SAMPLE / "node_data/look/output.json")]
    if form == "journal":
        return "journal.jsonl", dag["events"][:-4]
    if form == "GaP's":
        del dag["format_version"], dag["workflow"]
    return "dag_trace.json", [dag]


@pytest.mark.parametrize("form", ["ours", "GaP's", "journal", "value"])
@settings(max_examples=25)
@given(st.integers(0, 10**6), JUNK)
def test_a_damaged_trace_is_shown_and_compared_or_refused(form, place, junk):
    shutil.copytree(SAMPLE, "trace", dirs_exist_ok=True)
    file, lines = documents(form)
    places = list(places_in(lines))
    holder, key = places[place * 7919 % len(places)]
    holder[key] = "JUNK"
    Path("trace", file).write_text("".join(json.dumps(line).replace('"JUNK"', junk) + "\n" for line in lines))
    for command in ["trace-diff", "--json"], ["viz", "--html", "page.html"]:
        done = CliRunner().invoke(cli, [*command, "trace", str(SAMPLE)], catch_exceptions=False)
        assert done.exit_code in (0, 1, 3) or done.output.startswith("error: ")
