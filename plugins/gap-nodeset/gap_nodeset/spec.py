"""Reading the entries of `nodesets=` and `--nodeset`."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import attrs

from gap_core.errors import BadInput
from gap_core.findings import listing, suggest
from gap_core.options import checked_number
from gap_nodeset.sources import is_path

LONGEST_TIMEOUT_S = 1e6  # poll() counts milliseconds in 32 bits.


@attrs.frozen
class Spec:
    name: str
    """The source as the user wrote it."""
    source: str
    """An installed nodeset's name, an absolute path, or an address."""
    address: tuple[str, int] | None = None
    python: Path | None = None
    key_file: Path | None = None
    timeout_s: float = 300.0
    start_timeout_s: float = 120.0


def read_specs(given: Any) -> list[Spec]:
    return list({attrs.evolve(spec, name=""): spec for spec in map(_read_spec, _entries(given))}.values())


def paths_in(given: Any) -> list[Path]:
    """The sources that are files or folders. Nothing is checked."""
    sources = (_settings(entry).get("source", "") for entry in _entries(given))
    return [_absolute(each) for each in sources if is_path(each)]


def _entries(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]


def _read_spec(entry: Any) -> Spec:
    settings = _settings(entry)
    source = settings.pop("source", None)
    if not isinstance(source, str | os.PathLike) or not (name := os.fspath(source)):
        raise BadInput("Each nodeset needs a source: an installed one's name, a path, or tcp://HOST:PORT.")
    known = ("timeout_s", "start_timeout_s", "key_file" if "://" in name else "python")
    for key, value in settings.items():
        if key not in known:
            fix = suggest(str(key), known, f"It takes {listing(known)}.")
            raise BadInput(f"The nodeset {name} has no setting {key!r}. {fix}")
        if key.endswith("_s"):
            seconds = checked_number(f"{key} of the nodeset {name}", value, minimum=0.001)
            settings[key] = min(seconds, LONGEST_TIMEOUT_S)
        elif not isinstance(value, str | os.PathLike) or not value:
            raise BadInput(f"{key} of the nodeset {name} is {value!r}. Set it to a path.")
        else:
            settings[key] = _interpreter(os.fspath(value), name) if key == "python" else _absolute(value)
    if "://" in name:
        return Spec(name, name, _address(name), **settings)
    if is_path(source):
        if not os.path.exists(path := _absolute(name)):  # noqa: PTH110 - Path.exists raises for a long name
            raise BadInput(f"There is no nodeset at {path}. Give a Python file or a folder.")
        return Spec(name, str(path), **settings)
    return Spec(name, name, **settings)


def _settings(entry: Any) -> dict[str, Any]:
    if isinstance(entry, Mapping):
        return dict(entry)
    if not isinstance(entry, str):
        return {"source": entry}
    source, *parts = re.split(r", ?(\w+)=", entry)
    return {**dict(zip(parts[::2], parts[1::2], strict=True)), "source": source}


def _absolute(path: str | os.PathLike[str]) -> Path:
    # Not resolved: a venv's python is a link, and following it would leave the venv.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - Path's raises for an unknown user


def _address(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(text)
        if parts.scheme == "tcp" and parts.hostname and parts.port and text == f"tcp://{parts.netloc}":
            return parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        pass
    raise BadInput(
        f"{text} is not a nodeset's address. Write tcp://HOST:PORT, as `gap nodeset serve` prints."
    )


def _interpreter(given: str, nodeset: str) -> Path:
    if given.startswith("conda:"):
        places = [each for each in _conda_environments() if each.name == given.removeprefix("conda:")]
    else:
        places = [_absolute(given)]
    for place in places:
        if found := shutil.which(place / "bin" / "python") or shutil.which(place):
            return Path(found)
    raise BadInput(
        f"The nodeset {nodeset} is to run in {given}, but there is no Python there. "
        "Give the path of an interpreter, of a venv or of a conda environment, or conda:NAME."
    )


def _conda_environments() -> list[Path]:
    """conda, mamba and micromamba all list the environments that they make in this file."""
    register = Path.home() / ".conda" / "environments.txt"
    return [Path(line) for line in register.read_text("utf-8").splitlines()] if register.is_file() else []
