"""Rerun's own reader on an export, and lerobot's own loader on a dataset. `make-envs` installs them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import gap
from gap_eval import evaluate
from gap_export.export import export
from gap_robot_connector import example

pytestmark = pytest.mark.readers

HERE = Path(__file__).parent

RERUN = """
import collections, json
from rerun.chunk import McapReader

rows, frames = collections.Counter(), set()
for chunk in McapReader("run.mcap").stream():
    batch = chunk.to_record_batch()
    for name in batch.schema.names:
        rows[f"{chunk.entity_path} {name}"] += chunk.num_rows
        if name == "Transform3D:child_frame":
            frames.update(frame for row in batch[name].to_pylist() for frame in row)
print(json.dumps([rows, sorted(frames)]))
"""

LEROBOT = """
import json, numpy, torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

dataset = LeRobotDataset("gap/pack-bin", root="data é", delta_timestamps={"action": [0, 0.5]})
items = list(torch.utils.data.DataLoader(dataset, batch_size=len(dataset)))[0]
numpy.savez("read.npz", **{key: value.numpy() for key, value in items.items() if key != "task"})
mean = dataset.meta.stats["observation.images.wrist"]["mean"]
print(json.dumps([dataset.fps, dataset.num_episodes, sorted(set(items["task"])), mean.ravel().tolist()]))
"""


def run_in(environment, program):
    python = HERE / ".venv" / environment / "bin/python"
    assert python.exists(), f"Run {HERE}/make-envs first."
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path("hub").absolute())}
    done = subprocess.run(
        [python, "-I", "-c", program], capture_output=True, text=True, env=os.environ | offline
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_reruns_reader_finds_the_images_clouds_transforms_and_plots(demo_trace):
    topics = export(demo_trace, "run.mcap").topics
    rows, frames = run_in("rerun", RERUN)
    shown_as = {
        "/cameras/scene/rgb": "Image:buffer",
        "/cameras/wrist/depth": "DepthImage:buffer",
        "/cameras/wrist/camera_info": "Pinhole:image_from_camera",
        "/nodes/perceive/survey/output_obstacles_cloud": "Points3D:positions",
        "/wrench_values": "Scalars:scalars",
        "/visits": "TextLog:text",
    }
    for topic, component in shown_as.items():
        assert rows[f"{topic} {component}"] == topics[topic].messages > 1
    assert rows["/joint_states/position Scalars:scalars"] == topics["/joint_states"].messages > 100
    assert frames == ["fingertips", "fingertips_world_axes", "scene_optical", "wrist_optical"]


def test_lerobots_loader_reads_the_frames_states_actions_and_task():
    workflow = example("pack-bin")
    evaluation = evaluate(workflow, sim="tabletop", seeds=[1, 0], lerobot="data é", lerobot_fps=2)
    assert evaluation.success_rate == 1
    fps, episodes, tasks, mean = run_in("lerobot", LEROBOT)
    assert (fps, episodes, tasks) == (
        2,
        2,
        [json.loads((workflow / "workflow.json").read_text())["meta"]["description"]],
    )

    with gap.connector.sim("tabletop", seed=0) as sim:
        demonstration = sim.demonstration(2)
        assert gap.execute(workflow, sim, trace=False).success
        frames = list(demonstration)
    read = dict(np.load("read.npz"))
    first = read["episode_index"] == 0
    assert read["timestamp"][first].tolist() == [number / 2 for number in range(len(frames))]
    assert read["observation.state"][first] == pytest.approx(
        np.array([each["state"] for each in frames]), abs=1e-6
    )
    assert read["action"][first, 0] == pytest.approx(np.array([each["action"] for each in frames]), abs=1e-6)
    wrist = read["observation.images.wrist"]
    drawn = np.array([each["images"]["wrist"] for each in frames]).transpose(0, 3, 1, 2) / 255
    assert np.abs(wrist[first] - drawn).mean(axis=(1, 2, 3)).max() < 0.015
    assert mean == pytest.approx(wrist.mean(axis=(0, 2, 3), dtype=float), abs=0.015)
