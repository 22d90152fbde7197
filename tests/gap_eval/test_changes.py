"""Results are never mixed across a change to a file that is not in the episodes' copy."""

from pathlib import Path

import pytest

from gap_core.errors import BadInput
from tests.gap_eval.dice import ACT, errors, game, play


def put(name, text="1"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def game_that(*lines):
    game(
        act=ACT.replace("    visits.append", "".join(f"    {line}\n" for line in lines) + "    visits.append")
    )


def refused_after_an_edit(name, named=None):
    before = Path(name).read_text()
    put(name, before + "0")
    with pytest.raises(BadInput, match=f"before a change to {named or name}\\."):
        play({}, [0], out="out")
    put(name, before)


def test_what_is_hidden_linked_or_skipped_counts_though_python_never_opens_it():
    links = {"game/scripts/limits.py": "../../lib/limits.py", "game/meshes": "../assets", "game/up": ".."}
    edits = {
        "lib/limits.py": "game/scripts/limits.py",
        "assets/hand/finger.stl": "game/meshes",
        "game/.settings": "game/.settings",
        "game/.config/gains": "game/.config",
        "game/scripts/outputs/__init__.py": "game/scripts/outputs",
        "game/data/results.jsonl": "game/data/results.jsonl",
    }
    for name in edits:
        put(name)
    for link, target in {**links, "assets/hand/loop": ".."}.items():
        Path(link).symlink_to(target)
    play({}, [0], out="out")
    for name in (
        "game/.git/index",
        "game/eval.log",
        "game/scripts/.act.py.swp",
        "game/.mypy_cache/CACHEDIR.TAG",
    ):
        put(name)
    assert play({}, [0], out="out").successes == 1
    for name, named in edits.items():
        refused_after_an_edit(name, f".*{named}.*")


def test_any_file_that_an_episode_read_counts_even_if_it_then_crashed():
    names = ["gains.json", "beside/calibration.json", "game/table.log", "library/mine.py"]
    for name in names:
        put(name)
    game_that(
        "open('gains.json').read()",
        "(Path(__file__).parents[2] / 'beside/calibration.json').read_text()",
        "(Path(__file__).parents[1] / 'table.log').read_text()",
        "import sys; sys.path.append('library'); import mine",
        "os._exit(1)",
    )
    assert errors(play({}, [0], out="out")) == ["Crashed"]
    for name in names:
        refused_after_an_edit(name)
    assert errors(play({}, [0], out="out")) == ["Crashed"]


def test_an_edit_between_episodes_stops_the_evaluation_and_the_same_command_starts_anew():
    put("gains.json")
    game_that(
        "open('gains.json').read()", "if seed == 1: os.system('echo 2 > gains.json')", "time.sleep(0.02)"
    )
    with pytest.raises(BadInput, match=r"gains\.json has changed since earlier episodes read it"):
        play({}, range(3))
    put("gains.json", "2\n")
    evaluation = play({}, range(3))
    assert evaluation.successes == 3 and evaluation.folder.name.endswith("_2")


def test_files_that_episodes_write_themselves_are_no_change():
    put("count")
    game_that(
        "Path('count').write_text(Path('count').read_text() + '1')",
        "Path('draft').write_text(str(seed)); os.rename('draft', 'saved'); open('saved').read()",
        "os.system(f'sleep 0.02; echo {seed} > native'); open('native').read()",
    )
    assert play({}, range(2), out="out").successes == 2
    assert play({}, range(3), out="out").successes == 3
