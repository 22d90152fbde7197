"""Choosing a run's trace folder, and making it that run's alone."""

from __future__ import annotations

import fcntl
import itertools
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gap_core.errors import BadInput
from gap_trace.layout import CHILD_RUNS, DAG, EARLIER, JOURNAL, NODE_DATA, SCRIPTS, WORKFLOW
from gap_trace.writer.disk import Disk

if TYPE_CHECKING:
    from gap_core.context import Run
    from gap_core.extensions import Setup

logger = logging.getLogger("gap")

MIN_ROOM_BYTES = 2**20

_RECORDS = (NODE_DATA, DAG, JOURNAL)
_COPIES = (WORKFLOW, SCRIPTS)
_HEAD_BYTES = 256
_child_numbers = itertools.count()


def folder_chooser(setup: Setup) -> Callable[[Run], Path | None]:
    """A function from a run to the folder that it should trace to. None asks for a fresh one."""
    given, own = setup.options["trace_dir"], setup.workflow.folder
    default = _as_path(os.environ.get("GAP_TRACE_DIR", "").strip())
    if default is None and setup.entry != "cli" and own and not _is_installed(own):
        default = own
    fixed = None if callable(given) else _as_path(given)

    def choose(run: Run) -> Path | None:
        named = _as_path(given(run)) if callable(given) else fixed
        parent = parent_trace(run)
        if parent is None or (named and named.resolve() != parent.resolve()):
            return named or default
        # A folder that is its own for good, so that the link to it stays right.
        return parent / NODE_DATA / CHILD_RUNS / f"run_{_stamp(time.time_ns())}_{next(_child_numbers)}"

    return choose


def traced_parent(run: Run) -> Run | None:
    """The nearest traced run that this one was started in."""
    while run.caller:
        run = run.caller.run
        if run.result.trace_path:
            return run
    return None


def parent_trace(run: Run) -> Path | None:
    parent = traced_parent(run)
    return parent.result.trace_path if parent else None


def _as_path(value: object) -> Path | None:
    if value is None or value == "":
        return None
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise BadInput(f"trace_dir is {value!r:.80}. Give a path, or a function from the run to a path.")
    return Path(os.path.expanduser(value)).absolute()  # noqa: PTH111 - pathlib raises on an unknown user


def _is_installed(folder: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(folder.parts) or any(
        (above / "__init__.py").is_file() for above in folder.parents
    )


class LockedFolder:
    """A folder that holds no earlier trace, and that no other run writes to until `release`."""

    def __init__(self, wanted: Path | None, workflow_folder: Path | None) -> None:
        self._workflow_folder = workflow_folder
        if wanted:
            wanted.mkdir(parents=True, exist_ok=True)
        obstacle = self._take(wanted or _fresh(Path.cwd() / "outputs", "run_"))
        if obstacle:
            taken = self.folder
            self._take(_fresh(taken, "run_"))
            logger.warning("%s %s, so this trace goes to %s.", taken, obstacle, self.folder.name)

    def _take(self, folder: Path) -> str | None:
        self.folder = folder
        self._lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            obstacle = self._clear()
        except BaseException:
            self.release()
            raise
        if obstacle:
            self.release()
        return obstacle

    def _clear(self) -> str | None:
        disk = Disk(self.folder)
        if disk.room() < min(MIN_ROOM_BYTES, disk.reserve / 2):
            raise disk.full()
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return "is in use by another run"
        present = [name for name in (*_COPIES, *_RECORDS) if os.path.lexists(f"{self.folder}/{name}")]
        self.in_workflow_folder = self.folder.resolve() == self._workflow_folder
        earlier = [name for name in present if name in _RECORDS]
        if present != earlier and not self.in_workflow_folder:
            if not self._holds_copies():
                return f"has a {present[0]} of its own"
            earlier = present
        if earlier:
            self._move_aside(earlier)
        return None

    def _move_aside(self, names: list[str]) -> None:
        """The last file's time names the place, so the next run completes a move that a kill cut short."""
        aside = self.folder / EARLIER / _stamp((self.folder / names[-1]).lstat().st_mtime_ns)
        if any(os.path.lexists(aside / name) for name in names):
            aside = _fresh(aside.parent, "")
        aside.mkdir(parents=True, exist_ok=True)
        for name in names:
            (self.folder / name).rename(aside / name)

    def _holds_copies(self) -> bool:
        """Whether the workflow and scripts here were put here by a trace."""
        for name in DAG, JOURNAL:
            with suppress(FileNotFoundError), (self.folder / name).open("rb") as file:
                return b'"in_workflow_folder":false' in file.read(_HEAD_BYTES)
        return False

    def release(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_UN)  # Closing alone would leave the lock with a forked child.
        os.close(self._lock)


def _fresh(parent: Path, prefix: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        folder = parent / f"{prefix}{_stamp(time.time_ns())}"
        with suppress(FileExistsError):
            folder.mkdir()
            return folder


def _stamp(at_ns: int) -> str:
    """A time as part of a name, so that names sort by age."""
    seconds, micros = divmod(at_ns // 1000, 10**6)
    return f"{time.strftime('%Y%m%d_%H%M%S', time.localtime(seconds))}_{micros:06d}"
