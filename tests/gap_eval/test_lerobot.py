"""`gap eval --lerobot`. lerobot's own loader reads a dataset in tests/gap_export/test_readers.py."""

import json
import shutil
from pathlib import Path

import av
import pyarrow.parquet as pq
import pytest

from gap.errors import BadInput
from tests.gap_eval.dice import command, errors, game, names_in, play
from tests.graphs import cli


def record(fates, seeds, **options):
    return play(fates, seeds, **{"sim": "filmed", "lerobot": "data", "out": "results", **options})


def episodes(folder="data"):
    """The seed of each, which the simulator gives as its state."""
    rows = pq.read_table(Path(folder, "data")).to_pylist()
    assert [row["index"] for row in rows] == [
        *range(json.loads(Path(folder, "meta/info.json").read_text())["total_frames"])
    ]
    seeds = [row["observation.state"][0] for row in rows if row["frame_index"] == 0]
    assert seeds == json.loads(Path(folder, "gap.json").read_text())["seeds"]
    return seeds


def test_only_the_workflows_own_successes_that_moved_are_saved_with_their_task_and_rate():
    flags = ["--sim", "filmed", "--lerobot", "é data", "--lerobot-fps", "5", "--lerobot-task", "Roll é."]
    done = cli(*command({2: "miss"}, "3,0..2", *flags, "-j1", "--against", game("other")))
    assert done.stdout.endswith("LeRobot dataset of 2 episodes, 6 frames at 5 fps: é data\n")
    assert episodes("é data") == [1, 3]
    assert pq.read_table("é data/meta/tasks.parquet")["task"].to_pylist() == ["Roll é."]
    with av.open("é data/videos/observation.images.arm_eye/chunk-000/file-001.mp4") as video:
        frames = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]
    assert [(at, rgb.shape) for at, rgb in frames] == [(at, (17, 33, 3)) for at in (0, 0.2, 0.4)]
    assert [rgb.mean() for _, rgb in frames] == pytest.approx([0, 100, 200], abs=3)


def test_resuming_and_adding_seeds_neither_lose_nor_double_an_episode():
    def interrupt(progress):
        if progress.done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record({}, "3..6", on_progress=interrupt)
    Path("results/recordings/seed_5.msgpack").write_bytes(b"cut short, before its outcome was saved")
    record({}, "3..6")
    assert episodes() == [3, 4, 5, 6]

    Path("data/README.md").write_text("Mine.")
    shutil.rmtree("data/meta")  # As a kill leaves it.
    record({}, "1,3")
    assert episodes() == [1, 3, 4, 5, 6] and Path("data/README.md").exists()

    with pytest.raises(BadInput, match="data holds files that this evaluation did not write"):
        record({}, "7", out="other results")
    with pytest.raises(BadInput, match="before a change to --lerobot"):
        record({}, "7", lerobot=None)
    assert episodes() == [1, 3, 4, 5, 6]


def test_a_second_task_is_refused_whether_it_is_named_with_the_first_or_added_later():
    with pytest.raises(BadInput, match="saves one task"):
        record({}, "1", sim="reel_a/*")
    record({}, "1", sim="reel_a/1")
    with pytest.raises(BadInput, match="saves one task, but results has results of reel_a/1"):
        record({}, "1", sim="reel_a/2")
    assert episodes() == [1]


def test_drawing_the_frames_counts_neither_towards_the_time_limit_nor_the_episodes_time():
    evaluation = record({}, "100", timeout_s=2.5)
    assert errors(evaluation) == [None] and evaluation.outcomes[0].duration_s < 2.5


@pytest.mark.parametrize(("seed", "message"), [(101, "Cannot draw.*no lens"), (102, "died or hung")])
def test_a_fault_in_drawing_ends_the_evaluation_and_is_no_failure_of_the_episode(seed, message):
    with pytest.raises(BadInput, match=message):
        record({}, [seed])
    assert names_in(".") == ["game"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sim": "dice"}, "gives no frames"),
        ({"sim": None, "replay": "*.mcap"}, "needs --sim"),
        ({"lerobot": "game"}, "new or empty folder"),
        ({"lerobot": "game/workflow.json/data"}, "Cannot write in"),
        ({"lerobot": None, "lerobot_fps": 5}, "Name its folder"),
        ({"lerobot_fps": 2.5}, "whole number"),
        ({"lerobot_task": " "}, "empty"),
    ],
)
def test_a_wrong_request_is_refused_and_leaves_nothing(options, message):
    with pytest.raises(BadInput, match=message):
        record({}, "1", **options)
    assert names_in(".") == ["game"]


def test_a_dataset_is_rebuilt_from_the_stored_samples_of_its_origin_and_a_recording():
    samples = Path(__file__).with_name("samples")
    record({}, "1,3")
    ours = {"evaluation": json.loads(Path("data/gap.json").read_text())["evaluation"]}
    Path("data/gap.json").write_text(json.dumps(json.loads((samples / "lerobot-v1.json").read_text()) | ours))
    shutil.copy(samples / "recording-v2.msgpack", "results/recordings/seed_3.msgpack")
    shutil.rmtree("data/data")
    record({}, "1,3")
    assert episodes() == [1, 3]
