"""The files of an evaluation: choosing those to copy, telling when one has changed, and laying out the copy."""

from __future__ import annotations

import errno
import fnmatch
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from gap_core.errors import BadInput, PipelineError

MAX_FILES = 20_000
MAX_COPIED_BYTES = 512 * 2**20
"""The most for a workflow's files, for one cassette, and for one trace."""
LARGE_BYTES = 8 * 2**20
"""A larger file is known by its size and date, and is read in place when the episodes run here."""

RESULTS = "results.jsonl"
RESULTS_START = b'{"format": "gap-eval"'

_BY_PRODUCTS = (
    *("dag_trace.json", "journal.jsonl", "node_data", "earlier_traces"),
    *("*.log", "nohup.out", "MUJOCO_LOG.TXT", "__pycache__"),
    *(".git", ".hg", ".svn", ".idea", ".vscode", ".*.sw?", ".DS_Store", ".ipynb_checkpoints"),
)
"""What runs, editors and version control leave in a folder. It changes while the workflow does not."""
_BY_PRODUCT_NAME = re.compile("|".join(map(fnmatch.translate, _BY_PRODUCTS)))
_NOT_COPIED = ("node_modules", "outputs")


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


@attrs.define
class Gathered:
    """What some folders hold, less the by-products."""

    copied: set[Path] = attrs.field(factory=set)
    skipped: set[Path] = attrs.field(factory=set)
    """The files and folders that may be private or bulky: hidden ones, outputs, and links that lead outside."""


def gather(roots: Iterable[Path], leave_out: Collection[Path]) -> Gathered:
    found = Gathered()

    def visit(path: Path, root: Path, above: tuple[Path, ...]) -> None:
        if path.is_file():
            found.copied.add(path)
            if len(found.copied) > MAX_FILES:
                raise BadInput(f"{root} holds more than {MAX_FILES:,} files. Keep bulk data elsewhere.")
            return
        above = (*above, path.resolve())
        for entry, real in _entries(path, leave_out):
            if entry.name.startswith(".") or entry.name in _NOT_COPIED or not real.is_relative_to(above[0]):
                # Runs write in the working folder's `outputs`, and a link upwards would lead there too.
                if real != Path.cwd() / "outputs" and not above[0].is_relative_to(real):
                    found.skipped.add(entry)
            elif real not in above:
                visit(entry, root, above)

    for root in roots:
        visit(root, root, ())
    return found


def _entries(folder: Path, leave_out: Collection[Path]) -> Iterator[tuple[Path, Path]]:
    """Each file and folder that is not a by-product, with its real path."""
    real_folder = folder.resolve()
    for entry in sorted(folder.iterdir()):
        real = Path(os.path.realpath(entry)) if entry.is_symlink() else real_folder / entry.name
        if real in leave_out or _BY_PRODUCT_NAME.match(entry.name):
            continue
        with suppress(PermissionError):  # No episode can read it either.
            if (real.is_file() and not _is_our_output(real)) or (real.is_dir() and not _is_by_product(real)):
                yield entry, real


def is_evaluation(folder: Path) -> bool:
    if not (folder / RESULTS).is_file():
        return False
    with (folder / RESULTS).open("rb") as file:
        return file.read(len(RESULTS_START)) == RESULTS_START


def _is_by_product(folder: Path) -> bool:
    """Whether it is a Python environment, a tool's hidden cache or an evaluation."""
    if is_evaluation(folder) or (folder.name.startswith(".") and (folder / "CACHEDIR.TAG").exists()):
        return True
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _is_our_output(file: Path) -> bool:
    """As in `gap eval . > report.txt`."""
    with suppress(OSError):
        status = file.stat()
        return any(os.path.samestat(status, os.fstat(stream)) for stream in (1, 2))
    return False


def stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size}@{status.st_mtime_ns}"


def state(file: Path) -> str:
    """A text that changes when the file does."""
    try:
        return stamp(file) if is_large(file) else digest(file.read_bytes())
    except OSError:
        return "unreadable"


def tree_state(path: Path, leave_out: Collection[Path]) -> str:
    """The same for a file or a folder. A folder may be a data set, so its files count by size and date."""
    if path.is_file():
        return state(path)
    hashed, folders, seen = hashlib.sha256(), [path], {path.resolve()}
    while folders:
        with suppress(PermissionError, FileNotFoundError):
            for entry, real in _entries(folders.pop(), leave_out):
                if real.is_file():
                    hashed.update(os.fsencode(f"{entry.relative_to(path)}\0{stamp(real)}\0"))
                elif real not in seen and not path.is_relative_to(real):
                    seen.add(real)
                    folders.append(entry)
    return digest(hashed.digest())


def is_large(file: Path) -> bool:
    return file.stat().st_size > LARGE_BYTES


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def read_all(files: Collection[Path]) -> dict[str, bytes]:
    sizes = {file: file.stat().st_size for file in files}
    if sum(sizes.values()) > MAX_COPIED_BYTES:
        raise BadInput(
            f"More than {MAX_COPIED_BYTES >> 20} MiB would be copied for the workers; the largest file is "
            f"{max(sizes, key=sizes.__getitem__)}. Keep bulk data outside the workflow's folder."
        )
    return {str(file): file.read_bytes() for file in files}


def read_trace(folder: Path) -> tuple[dict[str, bytes], dict[str, str]]:
    """A trace's files, and its hard links to them. Past the limit the largest are dropped, and listed."""
    found = [(file.lstat(), file) for file in folder.rglob("*") if stat.S_ISREG(file.lstat().st_mode)]
    kept, links, names, room = {}, {}, dict[int, str](), MAX_COPIED_BYTES
    dropped = []
    for status, file in sorted(found, key=lambda each: (each[0].st_size, each[1])):
        name = file.relative_to(folder).as_posix()
        if status.st_ino in names:
            links[name] = names[status.st_ino]
        elif (room := room - status.st_size) >= 0:
            kept[name], names[status.st_ino] = file.read_bytes(), name
        else:
            dropped.append(name)
    if dropped:
        kept["dropped_files.txt"] = os.fsencode("\n".join(dropped) + "\n")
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


def replace_text(file: Path, text: str) -> None:
    """A kill leaves the old text or the new."""
    draft = file.with_name(f".{file.name}")
    draft.write_text(text, encoding="utf-8")
    draft.replace(file)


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
