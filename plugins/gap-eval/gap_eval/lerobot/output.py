"""A dataset's folder. It is made anew from the evaluation's saved recordings, so resuming doubles nothing."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import attrs

from gap_core.api import load_plugins, read_workflow
from gap_core.errors import BadInput
from gap_core.options import checked_number
from gap_eval import files
from gap_eval.lerobot.recording import Recording, require
from gap_eval.messages import decode
from gap_eval.plan import StrPath
from gap_eval.store import Store

DEFAULT_FPS = 10
ORIGIN = "gap.json"
"""It tells which evaluation the dataset is of, and each episode's seed."""

_ORIGIN_VERSION = 1
_PARTS = ("meta", "data", "videos")
_INFO = "meta/info.json"


@attrs.frozen
class DatasetOutput:
    folder: Path
    fps: int
    task: str

    def check(self, store: Store) -> None:
        """Refuse a folder in which `write` would fail, or would destroy what it cannot make again."""
        require("pyarrow")
        nearest = next(
            each for each in (self.folder, *self.folder.absolute().parents) if os.path.lexists(each)
        )
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise BadInput(f"Cannot write in {nearest}. Give --lerobot a folder that you may write.")
        seeds = self._seeds(store)
        if nearest != self.folder or all(each.name.startswith(".") for each in self.folder.iterdir()):
            return
        with suppress(OSError, ValueError, LookupError, TypeError):
            origin = json.loads((self.folder / ORIGIN).read_bytes())
            if origin["evaluation"] == store.identity and set(origin["seeds"]) <= set(seeds):
                return
        raise BadInput(
            f"{self.folder} holds files that this evaluation did not write. Give --lerobot a new or empty "
            "folder. To add episodes to a dataset, give --out the folder of the evaluation that made it."
        )

    def write(self, store: Store) -> None:
        from gap_eval.lerobot.dataset import write_dataset

        self.check(store)  # Hours may have passed.
        if not (seeds := self._seeds(store)):
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        # This comes first, so that the same command can repair a dataset that a kill left half written.
        origin = {"version": _ORIGIN_VERSION, "evaluation": store.identity, "seeds": seeds}
        files.replace_text(self.folder / ORIGIN, json.dumps(origin) + "\n")
        for part in _PARTS:
            with suppress(FileNotFoundError):
                shutil.rmtree(self.folder / part)
        write_dataset(self.folder, _recordings(store, seeds), self.fps, self.task)

    def _seeds(self, store: Store) -> list[int]:
        """Of all the successes that the evaluation's folder has, but those in which the arm took no step."""
        seeds = sorted(
            case.seed
            for (graph, case), outcome in store.outcomes.items()
            if graph == 0 and outcome.success and case.seed is not None
        )
        try:
            return [seed for seed in seeds if store.recording_file(seed).stat().st_size]
        except FileNotFoundError as fault:
            raise BadInput(f"{fault.filename} is gone, so evaluate again, with a new --out.") from fault


def dataset_output(
    graph: StrPath, folder: StrPath | None, fps: int | None, task: str | None, *, has_sim: bool
) -> DatasetOutput | None:
    """What the `--lerobot` flags ask for."""
    if folder is None:
        if fps is not None or task is not None:
            raise BadInput(
                "--lerobot-fps and --lerobot-task describe a dataset. Name its folder with --lerobot."
            )
        return None
    if not has_sim:
        raise BadInput("--lerobot needs --sim, as a replay moves no arm and draws no frames.")
    if not os.fspath(folder) or (task is not None and not task.strip()):
        raise BadInput("--lerobot or --lerobot-task is empty. Give a folder, and the task in words.")
    rate = checked_number("--lerobot-fps", DEFAULT_FPS if fps is None else fps, minimum=1)
    if rate % 1:
        raise BadInput(f"--lerobot-fps is {rate:g}. Give a whole number.")
    if task is None:
        workflow = read_workflow(graph, load_plugins())
        task = str(workflow.meta.get("description") or workflow.name)
    task = task.encode(errors="replace").decode()
    return DatasetOutput(_expanded(folder), int(rate), task)


def _expanded(name: StrPath) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib raises on an unknown user


def _recordings(store: Store, seeds: list[int]) -> Iterator[Recording]:
    for seed in seeds:
        yield decode(store.recording_file(seed).read_bytes(), Recording)


def describe_dataset(name: StrPath) -> str:
    folder = _expanded(name)
    if not (folder / _INFO).exists():
        return f"No episode both moved the arm and succeeded, so {folder} has no dataset."
    info = json.loads((folder / _INFO).read_bytes())
    episodes = f"{info['total_episodes']:,} episode{'s' * (info['total_episodes'] != 1)}"
    return f"LeRobot dataset of {episodes}, {info['total_frames']:,} frames at {info['fps']} fps: {folder}"
