"""The hooks of this distribution."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gap_core import hookimpl
from gap_core.commands import Command
from gap_core.errors import BadInput
from gap_core.extensions import Extension, Setup
from gap_core.options import Option
from gap_core.replay import ReplayTransport

_MATCHES = ("strict", "order")
_FILE = {"metavar": "FILE"}
_OPTIONS = (
    Option(
        "record",
        "Save all that comes from outside in a cassette, .mcap or .mpk.",
        flag="--record",
        click=_FILE,
        carries_over=False,
    ),
    Option(
        "keep_failed",
        "Also record a run that fails, as NAME.failed.mcap.",
        False,
        "--keep-failed",
        {"is_flag": True},
        carries_over=False,
    ),
    Option(
        "replay",
        "Run offline, with every external call answered from a cassette or a trace.",
        flag="--replay",
        click={"metavar": "FILE|TRACE"},
        offline=True,
        gives_tools=True,
    ),
    Option(
        "match",
        "Match replayed calls by node and arguments (strict, the default), or by tool alone (order).",
        "strict",
        "--match",
        {"metavar": "|".join(_MATCHES)},
    ),
)


@hookimpl
def gap_extensions() -> list[Extension]:
    return [Extension("cassette", _attach, _OPTIONS, order=80)]


@hookimpl
def gap_replay_transports() -> list[ReplayTransport]:
    return [
        ReplayTransport(
            ".mcap",
            _lazy("mcap_file:McapWriter"),
            _lazy("mcap_file:McapReader"),
            _lazy("mcap_file:is_foreign"),
        ),
        ReplayTransport(".mpk", _lazy("mpk_file:MpkWriter"), _lazy("mpk_file:MpkReader")),
    ]


@hookimpl
def gap_commands() -> list[Command]:
    return [
        Command("cassette", "Look into cassettes, and compare them.", "gap_cassette.cli:cassette_command")
    ]


def _lazy(name: str) -> Callable[[Path], Any]:
    return lambda path: pkgutil.resolve_name(f"gap_cassette.containers.{name}")(path)


def _attach(setup: Setup) -> None:
    record, replay, match = _path(setup, "record"), _path(setup, "replay"), setup.options["match"]
    if record and replay:
        raise BadInput("Give record or replay, not both.")
    if match not in _MATCHES:
        raise BadInput(f"match is {match!r}. Set it to 'strict' or 'order'.")
    if setup.options["keep_failed"] and not record:
        raise BadInput("keep_failed needs a cassette to save beside. Give record (--record) with it.")
    if match != "strict" and not replay:
        raise BadInput("match says how to replay. Give replay (--replay) with it.")
    if record:
        from gap_cassette.recording.recorder import Recorder

        Recorder(setup, record)
    if replay:
        from gap_cassette.cassette import Cassette
        from gap_cassette.replay.player import Player

        Player(setup, setup.cleanup.enter_context(Cassette(replay, setup.plugins)))


def _path(setup: Setup, option: str) -> Path | None:
    value = setup.options[option]
    if value is None:
        return None
    # An empty variable in `--replay "$FILE"` must not mean a live run.
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in str(value):
        raise BadInput(f"{option} is {value!r}. Give the path of a cassette, such as 'run.mcap'.")
    return Path(os.path.expanduser(value))  # noqa: PTH111 - Path's raises for an unknown user
