"""The files that travel: choosing them, naming their state, and laying them out at the other end."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gap_core.errors import BadInput, PipelineError

MAX_FILES = 20_000
MAX_TRAVELLING_BYTES = 512 * 2**20
"""The most for a workflow's files, for one cassette, and for one trace."""
LARGE_BYTES = 8 * 2**20
"""A larger file is known by its size and date, and is read where it lies when the episodes run here."""

_TRACE_NAMES = ("dag_trace.json", "journal.jsonl", "node_data", "earlier_traces")
_LEFT_BEHIND = frozenset(
    {"__pycache__", "node_modules", "outputs", "nohup.out", "MUJOCO_LOG.TXT", *_TRACE_NAMES}
)
_MARKS_OF_OTHER_FOLDERS = ("pyvenv.cfg", "conda-meta", "results.jsonl")


@contextmanager
def refusing_os_errors(verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        fix = " Make room; the same command resumes." if fault.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        raise BadInput(f"Cannot {verb} {fault.filename or 'the results'}: {fault.strerror}.{fix}") from fault


def existing(name: str | os.PathLike[str]) -> Path | None:
    """The absolute path of a file or folder. Links stay as they are, so that a copy has the same name."""
    with suppress(OSError, ValueError):
        path = Path(os.path.normpath(Path.cwd() / os.path.expanduser(name)))  # noqa: PTH111 - Path's raises
        return path if path.is_file() or path.is_dir() else None
    return None


def gather(roots: Iterable[Path], leave_out: Collection[Path]) -> list[Path]:
    """The files in `roots`, less what is hidden, what runs leave behind, and links that lead outside."""
    found: dict[Path, None] = {}
    for root in roots:
        for file in _walk(root, leave_out, (root.resolve(),)) if root.is_dir() else [root]:
            found[file] = None
            if len(found) > MAX_FILES:
                raise BadInput(
                    f"{root} holds more than {MAX_FILES:,} files. Give what must travel a folder of its own."
                )
    return sorted(file for file in found if not _is_our_output(file))


def _walk(folder: Path, leave_out: Collection[Path], above: tuple[Path, ...]) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.name.startswith(".") or entry.name in _LEFT_BEHIND or entry.suffix == ".log":
            continue
        real = Path(os.path.realpath(entry))
        if real in leave_out or real in above or not real.is_relative_to(above[0]):
            continue
        if real.is_file():
            yield entry
        elif real.is_dir() and not any((real / mark).exists() for mark in _MARKS_OF_OTHER_FOLDERS):
            yield from _walk(entry, leave_out, (*above, real))


def _is_our_output(file: Path) -> bool:
    """As in `gap eval . > report.txt`."""
    with suppress(OSError):
        return any(os.path.samestat(file.stat(), os.fstat(stream)) for stream in (1, 2))
    return False


def stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size}@{status.st_mtime_ns}"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def read_all(files: Collection[Path]) -> dict[str, bytes]:
    sizes = {file: file.stat().st_size for file in files}
    if sum(sizes.values()) > MAX_TRAVELLING_BYTES:
        raise BadInput(
            f"More than {MAX_TRAVELLING_BYTES >> 20} MiB would travel; the largest file is "
            f"{max(sizes, key=sizes.__getitem__)}. Keep bulk data outside the workflow's folder."
        )
    return {str(file): file.read_bytes() for file in files}


def read_trace(folder: Path) -> tuple[dict[str, bytes], dict[str, str]]:
    """A trace's files, and its hard links to them. If they are too many bytes, the largest stay behind."""
    found = [(file.lstat(), file) for file in folder.rglob("*")]
    kept, links, names, room = {}, {}, dict[int, str](), MAX_TRAVELLING_BYTES
    for status, file in sorted(found, key=lambda each: (each[0].st_size, each[1])):
        name = file.relative_to(folder).as_posix()
        if status.st_ino in names:
            links[name] = names[status.st_ino]
        elif stat.S_ISREG(status.st_mode) and (room := room - status.st_size) >= 0:
            kept[name], names[status.st_ino] = file.read_bytes(), name
    return kept, links


def write_all(files: Mapping[str, bytes], folder: Path, links: Mapping[str, str] | None = None) -> None:
    """Write plain files in a new folder, and hard links to them. No name can lead out of it."""
    folder.mkdir(parents=True)
    for name, content in files.items():
        _place(name, folder).write_bytes(content)
    for name, original in (links or {}).items():
        try:
            _place(name, folder).hardlink_to(_place(original, folder))
        except OSError:  # The disk has no hard links, or this file has all that it may.
            shutil.copyfile(folder / original, folder / name)


def _place(name: str, folder: Path) -> Path:
    if "\0" in name or not {"", ".", ".."}.isdisjoint(name.split("/")):
        raise PipelineError(f"A file named {name!r:.200} arrived, which is not a name inside a folder.")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def lay_out(files: Mapping[str, bytes], mirror: Path) -> None:
    """Put each file at its own absolute path under `mirror`, so that relative paths between them hold."""
    write_all({path.lstrip("/"): content for path, content in files.items()}, mirror)
    for path in files:
        Path(f"{mirror}{path}").chmod(0o700)  # Some may be programs.


def link_the_rest(mirror: Path) -> None:
    """Fill the mirror with links to all that was not copied, so that `../calibration.json` is found."""
    for folder, _, _ in list(os.walk(mirror)):
        with suppress(OSError):  # A folder above the workflow's may be closed to listing.
            for entry in ("/" / Path(folder).relative_to(mirror)).iterdir():
                with suppress(FileExistsError):
                    Path(folder, entry.name).symlink_to(entry)
