"""From what the user asks for to the arguments of `gap run`, which are what each episode is run from."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import attrs

from gap_core.api import Plugins
from gap_core.errors import BadInput
from gap_core.findings import suggest
from gap_core.options import Option
from gap_core.values.secrets import Secrets
from gap_eval.files import existing, stamp

MAX_CASES = 1_000_000
DEFAULT_SEEDS = range(100)

REFUSED = {
    "real": "An evaluation never moves a real robot. Use --sim or --replay.",
    "seed": "An evaluation takes --seeds, as in --seeds 0..99.",
    "trace_dir": "An evaluation keeps the traces of its failures in its own folder. Choose that with --out.",
    "breakpoints": "An evaluation cannot pause. Add --break to the command that repeats a failure.",
    "step": "An evaluation cannot pause. Add --step to the command that repeats a failure.",
    "video": "An evaluation saves no video. Add --video to the command that repeats a failure.",
    "record": "An evaluation records no cassette. Record each with `gap run --record`.",
    "keep_failed": "An evaluation records no cassette. Record each with `gap run --record`.",
}
"""The options of `gap run` that mean nothing, or harm, for many runs at once."""

_PATH_METAVARS = ("FILE", "FOLDER", "DIR", "PATH")


@attrs.frozen
class Case:
    seed: int | None = None
    cassette: str | None = None
    stamp: str | None = None
    """The cassette's size and date, so that a new recording is a new case."""
    task: str | None = None
    """`SUITE/TASK`, as in `libero_object/3`, if the evaluation spans several."""

    @property
    def arguments(self) -> list[str]:
        if self.cassette is not None:
            return ["--replay", self.cassette]
        return [*(["--sim", self.task] if self.task else []), "--seed", str(self.seed)]

    def __str__(self) -> str:
        name = f"seed {self.seed}" if self.cassette is None else self.cassette
        return f"{self.task} {name}" if self.task else name


def seed_cases(seeds: str | Iterable[int]) -> list[Case]:
    if not isinstance(seeds, Iterable):
        raise BadInput(f"seeds is {seeds!r:.80}. Give several, as in range(100) or '0..99'.")
    listed = list(islice(_parse_seeds(seeds) if isinstance(seeds, str) else seeds, MAX_CASES + 1))
    if not 0 < len(listed) <= MAX_CASES:
        raise BadInput(f"Give between 1 and {MAX_CASES:,} seeds.")
    for seed in listed:
        if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
            raise BadInput(f"{seed!r:.80} is not a seed. Give whole numbers from 0 to 2**63 - 1.")
    return [Case(int(seed)) for seed in dict.fromkeys(listed)]


def task_cases(tasks: Mapping[str, int], seeds: str | Iterable[int] | None) -> list[Case]:
    """A task's cases come together, so that a process can keep its scene open."""
    cases = seed_cases(DEFAULT_SEEDS[: min(tasks.values())] if seeds is None else seeds)
    if len(tasks) * len(cases) > MAX_CASES:
        raise BadInput(f"That is more than {MAX_CASES:,} episodes. Give fewer tasks or seeds.")
    highest = max(case.seed or 0 for case in cases)
    for task, count in tasks.items():
        if highest >= count:
            raise BadInput(f"{task} has no seed {highest}. Give --seeds from 0..{count - 1}.")
    return [attrs.evolve(case, task=task) for task in tasks for case in cases]


def _parse_seeds(text: str) -> Iterator[int]:
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,30})(?:\s*\.\.\s*(\d{1,30}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise BadInput(f"--seeds has {part!r:.80}. Write numbers and rising ranges, as in 0..99,250.")
        yield from range(int(match[1]), int(match[2] or match[1]) + 1)


def cassette_cases(patterns: Iterable[str | os.PathLike[str]]) -> list[Case]:
    found: dict[Path, Path] = {}
    for pattern in map(os.path.expanduser, patterns):
        # A file's own name may hold brackets.
        names = [pattern] if Path(pattern).is_file() else glob.glob(pattern, recursive=True)  # noqa: PTH207
        if not (matches := sorted(path for path in map(Path, names) if path.is_file())):
            raise BadInput(f"No file matches {pattern!r}. Give cassettes, as in --replay 'cassettes/*.mcap'.")
        found |= {path.resolve(): path for path in matches}
    if not found:
        raise BadInput("replay names no cassette. Give at least one.")
    return [Case(cassette=str(path), stamp=stamp(path)) for path in found.values()]


@attrs.define
class Arguments:
    words: list[str] = attrs.field(factory=list)
    paths: dict[int, tuple[Path, str]] = attrs.field(factory=dict)
    """For each word that names a file or folder: its absolute path, and the settings after a comma."""

    def add_options(self, given: Mapping[str, Any], known: Mapping[str, Option], plugins: Plugins) -> None:
        for name, value in sorted(given.items()):
            if value is None:
                continue
            if name in REFUSED:
                raise BadInput(REFUSED[name])
            if name not in known:
                if (advice := plugins.absent("option", name)) and value in (False, "off"):
                    continue
                raise BadInput(f"There is no option {name!r}. {advice or suggest(name, known)}")
            self._add_option(known[name], value)

    def _add_option(self, option: Option, value: Any) -> None:
        if not option.flag:
            raise BadInput(f"The option {option.name!r} cannot be sent to other processes: it has no flag.")
        on, _, off = option.flag.partition("/")
        if off or option.click.get("is_flag"):
            self.words += filter(None, [on if value else off])
            return
        if option.click.get("multiple") and isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        for each in value if option.click.get("multiple") and isinstance(value, list | tuple) else [value]:
            if not isinstance(each, str | int | float | os.PathLike):
                raise BadInput(
                    f"{option.name} holds a {type(each).__name__}, which cannot be sent to other processes. "
                    f"Write it as {on} {option.click.get('metavar', 'VALUE')} takes it."
                )
            is_path = isinstance(each, os.PathLike) or option.click.get("metavar") in _PATH_METAVARS
            self.add(on, str(each), is_path)

    def add(self, flag: str, value: str, is_path: bool = False) -> None:
        self.words += [flag, value]
        for name in value, value.partition(",")[0]:
            # A bare word is a name such as `tabletop` or `vision`, even if a folder is called the same.
            if (is_path or {"/", "."} & set(name)) and (path := existing(name)):
                self.paths[len(self.words) - 1] = path, value.removeprefix(name)
                return

    def add_inputs(self, inputs: Mapping[str, Any]) -> None:
        for name, value in inputs.items():
            self.words += ["--inputs", _input_word(name, value)]


def _input_word(name: str, value: Any) -> str:
    try:
        text = json.dumps(value, allow_nan=False, separators=(",", ":"), ensure_ascii=False)
        if not isinstance(name, str) or not name or "=" in name or json.loads(text) != value:
            raise ValueError("it would change on the way")
    except (TypeError, ValueError, RecursionError) as fault:
        raise BadInput(
            f"The input {name!r} cannot be sent as JSON: {fault}. Give lists, dicts, strings and numbers."
        ) from fault
    if not text.isprintable():
        text = json.dumps(value, separators=(",", ":"))
    elif isinstance(value, str) and value[:1].isalpha() and value.isprintable():
        # `--inputs` reads anything else that starts with a letter as text.
        text = text if value.strip() in ("true", "false", "null", "NaN", "Infinity") else value
    return f"{name}={text}"


def settings() -> dict[str, str]:
    """The `GAP_*` variables that shape a run. Those that name this machine's files or keys stay here."""
    return {
        name: value
        for name, value in sorted(os.environ.items())
        if re.fullmatch(r"GAP_\w+", name)
        and not name.endswith(("_DIR", "_FILE", "_KEY"))
        and not Secrets.is_key(name)
    }
