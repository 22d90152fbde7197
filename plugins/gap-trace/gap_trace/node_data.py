"""The files under node_data/. Paths are strings here: pathlib would take longer than the disk does."""

# ruff: noqa: PTH102, PTH103, PTH104, PTH108, PTH123, PTH208

from __future__ import annotations

import copy
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from gap_core.secrets import Secrets
from gap_trace.layout import ASSETS, ITERS, VALUE_FILES, visit_folder
from gap_trace.records import Asset, Job, Visit
from gap_trace.scrubbing import scrub_value
from gap_trace.summary import Registration, encode


class NodeData:
    """A node's first visit is written in its folder. With a second, each has its own under iters/."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._latest: dict[Registration, Visit] = {}
        self._unshown: dict[Registration, Visit] = {}
        self._recoveries: dict[Registration, Visit] = {}
        self._metas: dict[str, tuple[Visit, str]] = {}
        self._last_inputs: tuple[Visit, str] | None = None

    def write(self, job: Job, late: Secrets, hurry: bool) -> None:
        """`late` are the secrets that may have been learnt while the job waited."""
        kind, visit, detail, text, assets = job
        node = visit.registration
        if not visit.folder:
            self._begin(node, visit)
        if kind not in VALUE_FILES:
            if kind == "node_finished" and self._latest[node] is visit:
                self._unshown[node] = visit
            return

        inside = ""
        if detail and "folder" in detail:
            visit, inside = (
                self._recovery(node, visit) if detail.get("recovery") else visit,
                f"/{detail['folder']}",
            )
            if kind != "subcall_recorded":
                _make_folder(visit.folder + inside)
        folder = visit.folder + inside
        if text is not None:
            self._write_value(kind, visit, f"{folder}/{VALUE_FILES[kind][0]}", text, late)
        if detail:
            self._write_meta(kind, visit, inside, detail, late)
        if assets:
            _make_folder(f"{folder}/{ASSETS}")
        for asset in assets:
            _write_asset(asset, visit, f"{inside}/{ASSETS}/{asset.name}", hurry=hurry)

    def _write_value(self, kind: str, visit: Visit, path: str, text: str, late: Secrets) -> None:
        if kind == "request_recorded" and self._last_inputs == (visit, text):
            _link(f"{visit.folder}/{VALUE_FILES['inputs_recorded'][0]}", path)
            return
        _write(path, text, late)
        if kind == "inputs_recorded":
            self._last_inputs = visit, text

    def _write_meta(
        self, kind: str, visit: Visit, inside: str, detail: dict[str, Any], late: Secrets
    ) -> None:
        folder = visit.folder + inside
        if kind == "stream_read":
            _write(
                f"{folder}/meta.json", encode({key: detail[key] for key in ("stream", "sampled_at")}), late
            )
        elif "error" in detail:
            _write(f"{folder}/error.json", encode(detail["error"]), late)
        elif kind in ("request_recorded", "subcall_started"):
            if alike := self._metas.get(detail["tool"]):
                _link(f"{alike[0].folder}{alike[1]}/request.meta.json", f"{folder}/request.meta.json")
            else:
                _write(f"{folder}/request.meta.json", encode({"tool": detail["tool"]}), late)
            self._metas[detail["tool"]] = visit, inside

    def _begin(self, node: Registration, visit: Visit) -> None:
        top, before = f"{self._root}/{node.folder}", self._latest.get(node)
        self._latest[node] = visit
        visit.folder = visit_folder(top, visit.iteration) if visit.iteration else top
        if before and before.folder == top:
            names, first = os.listdir(top), visit_folder(top, 0)
            _make_folder(first)
            before.folder = first
            for name in names:
                os.rename(f"{top}/{name}", f"{first}/{name}")
        _make_folder(visit.folder)

    def _recovery(self, node: Registration, visit: Visit) -> Visit:
        if node not in self._recoveries:
            self._recoveries[node] = copy.copy(visit)
            self._recoveries[node].folder = f"{self._root}/{node.recovery_folder}"
        return self._recoveries[node]

    def show_latest_visits(self) -> None:
        """Put the files of each looping node's last finished visit in the node's own folder."""
        while self._unshown:
            node, visit = self._unshown.popitem()
            top = f"{self._root}/{node.folder}"
            for entry in list(os.scandir(top)):
                if entry.name != ITERS:
                    (shutil.rmtree if entry.is_dir() else os.unlink)(entry.path)
            shutil.copytree(visit.folder, top, copy_function=_link, dirs_exist_ok=True)


def _write_asset(asset: Asset, visit: Visit, inside: str, *, hurry: bool) -> None:
    from gap_trace.encoding import write_asset

    blob, path = asset.blob, visit.folder + inside
    if blob.home:
        _link(blob.home[0].folder + blob.home[1], path)
    elif not blob.arrays:
        raise OSError(0, "its array was lost with an earlier file", path)
    else:
        with _whole_file(path) as file:
            write_asset(file, blob.ending, blob.arrays, hurry=hurry)
    blob.home = visit, inside


def _make_folder(path: str) -> None:
    try:
        os.mkdir(path)
    except (FileNotFoundError, FileExistsError):
        os.makedirs(path, exist_ok=True)


def _write(path: str, text: str, late: Secrets) -> None:
    data = scrub_value(text.encode(), late)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    except OSError:
        os.unlink(path)  # Half a value would read as damage.
        raise
    finally:
        os.close(descriptor)


@contextmanager
def _whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Its name appears only once it is whole, for a reader that follows the run and after a kill."""
    unfinished = f"{os.fspath(path)}.part"
    try:
        with open(unfinished, "wb") as file:
            yield file
        os.rename(unfinished, path)
    except OSError as fault:
        with suppress(OSError):
            os.unlink(unfinished)
        # A failed write names no file, and numpy's gives no reason either.
        raise OSError(fault.errno, fault.strerror or "there is no room for it", os.fspath(path)) from fault


def replace_file(path: os.PathLike[str], parts: Iterable[bytes]) -> None:
    with _whole_file(path) as file:
        file.writelines(parts)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:  # The disk has no hard links, or this file has all that it may.
        shutil.copyfile(source, target)
