import os
from pathlib import Path

import pytest

from gap_core.errors import BadInput, PipelineError
from gap_eval import files
from tests.gap_eval.dice import play


@pytest.mark.parametrize("name", ["../out", "a/../../out", "{here}/out", "", "a\0"])
def test_no_name_that_arrives_leads_out_of_its_folder(name):
    with pytest.raises(PipelineError, match="not a name inside a folder"):
        files.write_all({name.format(here=Path.cwd()): b"x"}, Path("in"))
    assert not Path("out").exists()


def test_hidden_files_environments_and_links_that_lead_outside_are_not_copied():
    for name in "private", "game/.env", "game/venv/pyvenv.cfg", "game/outputs/x", "game/data/table.csv":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("x")
    for link, target in ("out", "../private"), ("loop", "."), ("self", "self"), ("alias", "data"):
        Path("game", link).symlink_to(target)
    os.mkfifo("game/pipe")
    found = [str(file) for file in sorted(files.gather([Path("game")], ()).copied)]
    assert found == [
        "game/alias/table.csv",
        "game/data/table.csv",
        "game/scripts/act.py",
        "game/workflow.json",
    ]


def test_a_trace_past_the_limit_names_the_files_that_it_drops():
    Path("trace/frames").mkdir(parents=True)
    Path("trace/journal.jsonl").write_text("events")
    with Path("trace/frames/huge.npy").open("wb") as file:
        file.truncate(files.MAX_COPIED_BYTES)
    kept, _ = files.read_trace(Path("trace"))
    assert kept == {"journal.jsonl": b"events", "dropped_files.txt": b"frames/huge.npy\n"}


def test_a_huge_file_is_read_in_place_here_and_refused_for_a_cluster():
    with Path("game/weights.bin").open("wb") as file:
        file.truncate(files.MAX_COPIED_BYTES + 1)
    assert play({}, [0]).successes == 1
    with pytest.raises(BadInput, match=r"largest file is .*weights.bin"):
        play({}, [0], processes=None, cluster="unused")
