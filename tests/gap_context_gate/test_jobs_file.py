import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gap.errors import BadInput
from gap.jobs import Message, load_jobs
from gap_context_gate.cli import EXAMPLE
from tests.gap_context_gate.helpers import jobs_file


def processed(content, path="jobs.json"):
    Path(path).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with load_jobs(path) as manager:
        manager.process([Message("/pose", 1, 1), Message("/cam", 2, 2)])
        return [(status.job, status.processed - status.failed) for status in manager.statuses()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_an_editor_saved_it(encoding):
    text = json.dumps(jobs_file("mes données"), indent=2).replace('"s"', '"é"').replace("\n", "\r\n")
    assert processed(text.encode(encoding), "mes données/jobs.json") == [("é:/cam", 1)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"frame",', '"frame",\n// why\n', "line 2.*no comments"),
        ('"/cam"}]}', '"/cam"},\n]}', "line [12].*Remove the comma"),
        ('"primary"', '"primry"', r"\$\.specs\.s\.primry.*Did you mean 'primary'"),
        ('["/cam"]', '"/cam"', r"context\[0\]\.sources.*Write a list"),
        ('"spec": "s"', '"spec": "ss"', r"\$\.jobs\[0\].*Did you mean 's'"),
        ('"spec": "s"', '"spec": "s", "start": NaN', "start before its end"),
        ('"input"', f'"max_age_s": {10**400}, "input"', "Give seconds"),
        ('"jobs": [', '"jobs": [{"spec": "s", "source": "/cam"}, ', r"jobs\[1\].*already a job"),
        ('"shift"', '"shifty"', r"\$\.specs\.s.*shifty"),
        ('"shift"', r'"a\u0000"', r"\$\.specs\.s"),
        ('"shift"', f'"{"a" * 5000}"', r"\$\.specs\.s"),
        ('"jobs"', '"version": 2, "jobs"', r"\$\.version"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_reported_at_its_place(old, new, message):
    with pytest.raises(BadInput, match=message):
        processed(json.dumps(jobs_file()).replace(old, new).encode())


def test_the_first_version_of_the_format_opens():
    shutil.copytree(EXAMPLE / "locate", "locate")
    sample = Path(__file__).with_name("samples") / "jobs-v1.json"
    assert processed(sample.read_bytes()) == [("locate:/wrist/depth", 0)]


WORDS = st.sampled_from(["s", "/cam", "/pose", "pose", "frame", "shift", "", "\0", "\ud800", "~x"])
KEYS = st.sampled_from(
    [
        "aux",
        "start",
        "end",
        "max_age_s",
        "sources",
        "workflow",
        "primary",
        "input",
        "stream",
        "source",
        "spec",
        "s",
    ]
)
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.floats() | st.sampled_from([0, -1, 10**400]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS | KEYS, inner, max_size=2),
    max_leaves=4,
)


def test_any_file_gives_jobs_or_one_of_our_errors():
    valid = jobs_file()

    @settings(max_examples=300)
    @given(st.integers(0, 4), KEYS, VALUES, st.none() | st.tuples(st.integers(0, 200), st.binary(max_size=2)))
    def check(place, key, value, splice):
        file = copy.deepcopy(valid)
        spec = file["specs"]["s"]
        [file, file["specs"], spec, spec["context"][0], file["jobs"][0]][place][key] = value
        raw = json.dumps(file).encode()
        try:
            assert processed(raw[: splice[0]] + splice[1] + raw[splice[0] + 1 :] if splice else raw)
        except BadInput as fault:
            assert "jobs.json" in str(fault)

    check()


CAPPED = """
import resource, sys
from gap.errors import BadInput
from gap.jobs import load_jobs

resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
for name in sys.argv[1:]:
    try:
        with load_jobs(name) as manager:
            print(len(manager.statuses()), "jobs")
    except BadInput as fault:
        print(str(fault).splitlines()[0])
"""


def test_a_file_at_or_past_any_limit_is_answered_within_a_cap_on_time_and_memory():
    spec = jobs_file()["specs"]["s"]
    jobs = [{"spec": "s", "source": f"/{index}"} for index in range(10_000)]
    own = [{"stream": f"{job['source']}/pose", "input": "pose", "sources": [job["source"]]} for job in jobs]
    many = {f"a{index}": "/aux" for index in range(10_000)}
    answers = {
        "10000 jobs": json.dumps({"specs": {"s": {**spec, "context": own}}, "jobs": jobs}),
        "the most is 10,000": json.dumps({"specs": {"s": spec}, "jobs": jobs * 2}),
        "the most is 200,000": json.dumps({"specs": {"s": {**spec, "aux": many}}, "jobs": jobs}),
        "Unknown key": json.dumps({"specs": {}, "jobs": [], **many}),
        "Write an object": json.dumps({"specs": {}, "jobs": [0] * 20_000}),
        "levels deep": "[" * 10**6,
        "too many digits": "9" * 10**6,
    }
    names = [f"{index}.json" for index in range(len(answers))]
    for name, text in zip(names, answers.values(), strict=True):
        Path(name).write_text(text)
    printed = subprocess.check_output([sys.executable, "-c", CAPPED, *names], text=True).splitlines()
    assert [line for answer, line in zip(answers, printed, strict=True) if answer not in line] == []
