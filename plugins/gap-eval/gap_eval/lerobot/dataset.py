"""Writing LeRobot's format v3.0, with a Parquet file for each episode, and a video for each camera in it."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from numpy.typing import NDArray

from gap_eval.lerobot.recording import Recording, Video

_FILES_IN_CHUNK = 1000
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA_PATH = f"data/{_FILE}.parquet"
_VIDEO_PATH = f"videos/{{video_key}}/{_FILE}.mp4"
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}

_Statistics = dict[str, list[Any]]


def write_dataset(folder: Path, recordings: Iterable[Recording], fps: int, task: str) -> None:
    """It takes one recording at a time, and needs at least one. meta/info.json comes last."""
    dataset = _Dataset(folder, fps, task)
    for recording in recordings:
        dataset.add(recording)
    dataset.finish()


class _Dataset:
    def __init__(self, folder: Path, fps: int, task: str) -> None:
        self._folder, self._fps, self._task = folder, fps, task
        self._frames = 0
        self._episodes: list[dict[str, Any]] = []
        self._features: dict[str, dict[str, Any]] = {}
        self._columns: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._histograms: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros((3, 256), np.int64))

    def add(self, recording: Recording) -> None:
        number, length = len(self._episodes), len(recording.states)
        chunk_index, file_index = divmod(number, _FILES_IN_CHUNK)
        place = {"chunk_index": chunk_index, "file_index": file_index}
        episode: dict[str, Any] = {
            "episode_index": number,
            "tasks": [self._task],
            "length": length,
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + length,
            **_under("data", place),
            **_under("meta/episodes", {"chunk_index": 0, "file_index": 0}),
        }
        columns = self._columns_of(recording)
        table = pa.table({name: _arrow_array(column) for name, column in columns.items()})
        pq.write_table(table, self._new_file(_DATA_PATH.format(**place)))
        for name, column in columns.items():
            self._features[name] = _column_feature(column, recording.names)
            self._columns[name].append(column)
            episode |= _under(f"stats/{name}", _column_statistics(column))
        for camera, video in recording.videos.items():
            key = self._video_key(camera, recording)
            self._new_file(_VIDEO_PATH.format(video_key=key, **place)).write_bytes(video.mp4)
            self._features[key] = _video_feature(video, self._fps)
            self._histograms[key] += video.histogram
            span = {"from_timestamp": 0.0, "to_timestamp": length / self._fps}
            episode |= _under(f"videos/{key}", place | span)
            episode |= _under(f"stats/{key}", _image_statistics(np.array(video.histogram), length))
        self._episodes.append(episode)
        self._frames += length

    def finish(self) -> None:
        episodes = self._new_file("meta/episodes/chunk-000/file-000.parquet")
        pq.write_table(pa.Table.from_pylist(self._episodes), episodes)
        pq.write_table(_tasks_table(self._task), self._new_file("meta/tasks.parquet"))
        statistics = {
            **{name: _column_statistics(np.concatenate(parts)) for name, parts in self._columns.items()},
            **{key: _image_statistics(counts, self._frames) for key, counts in self._histograms.items()},
        }
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": len(self._episodes),
            "total_frames": self._frames,
            "total_tasks": 1,
            "chunks_size": _FILES_IN_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": self._fps,
            "splits": {"train": f"0:{len(self._episodes)}"},
            "data_path": _DATA_PATH,
            "video_path": _VIDEO_PATH if self._histograms else None,
            "features": self._features,
        }
        for name, content in ("stats", statistics), ("info", info):
            self._new_file(f"meta/{name}.json").write_text(json.dumps(content, indent=2) + "\n")

    def _columns_of(self, recording: Recording) -> dict[str, NDArray[Any]]:
        frames = np.arange(len(recording.states), dtype=np.int64)
        return {
            "observation.state": np.array(recording.states, np.float32),
            "action": np.array(recording.actions, np.float32),
            "timestamp": (frames / self._fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full_like(frames, len(self._episodes)),
            "index": self._frames + frames,
            "task_index": np.zeros_like(frames),
        }

    @staticmethod
    def _video_key(camera: str, recording: Recording) -> str:
        """It names a folder, and LeRobot allows no slash in it."""
        word = re.sub(r"[^\w-]", "_", camera)
        is_taken = word != camera and word in recording.videos
        return f"observation.images.{word}{list(recording.videos).index(camera) if is_taken else ''}"

    def _new_file(self, name: str) -> Path:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / name


def _under(prefix: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": value for name, value in fields.items()}


def _arrow_array(column: NDArray[Any]) -> Any:
    return column if column.ndim == 1 else pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])


def _tasks_table(task: str) -> Any:
    """LeRobot reads it with pandas, and looks for the text in the index."""
    text = {"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object"}
    pandas = {"index_columns": ["task"], "columns": [text | {"metadata": None}]}
    return pa.table({"task_index": [0], "task": [task]}, metadata={"pandas": json.dumps(pandas)})


def _column_feature(column: NDArray[Any], names: list[str]) -> dict[str, Any]:
    is_vector = column.ndim == 2
    return {
        "dtype": column.dtype.name,
        "shape": column.shape[1:] or [1],
        "names": names if is_vector else None,
    }


def _video_feature(video: Video, fps: int) -> dict[str, Any]:
    info = {
        "video.height": video.height,
        "video.width": video.width,
        "video.codec": "h264",
        "video.pix_fmt": video.pixel_format,
        "video.is_depth_map": False,
        "video.fps": fps,
        "video.channels": 3,
        "has_audio": False,
    }
    shape = [video.height, video.width, 3]
    return {"dtype": "video", "shape": shape, "names": ["height", "width", "channels"], "info": info}


def _column_statistics(column: NDArray[Any]) -> _Statistics:
    rows = column.reshape(len(column), -1).astype(float)
    found = {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}
    found |= {name: np.quantile(rows, share, axis=0) for name, share in _QUANTILES.items()}
    return {name: values.tolist() for name, values in found.items()} | {"count": [len(rows)]}


def _image_statistics(histogram: NDArray[np.int64], frames: int) -> _Statistics:
    """For each channel, from 0 to 1, in the shape (3, 1, 1)."""
    levels, shares = np.arange(256) / 255, histogram / histogram.sum(1, keepdims=True)
    mean = shares @ levels
    found = {
        "min": levels[(histogram > 0).argmax(1)],
        "max": levels[::-1][(histogram[:, ::-1] > 0).argmax(1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1)),
    }
    found |= {name: levels[(shares.cumsum(1) >= share).argmax(1)] for name, share in _QUANTILES.items()}
    return {name: values.reshape(3, 1, 1).tolist() for name, values in found.items()} | {"count": [frames]}
