"""The flags that say how to run a workflow, for `gap run` and any command like it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import attrs
import click
from click.core import ParameterSource

from gap_core.api import Plugins
from gap_core.connector import Connector
from gap_core.errors import BadInput
from gap_core.options import Option

__all__ = ["RunRequest"]

# As text these would pass in silence, and "False" is true.
_NEARLY_JSON = re.compile(r"True|TRUE|False|FALSE|None|[-+]?\.\d+")

# Switching off what is absent needs no plugin. The executor refuses any other value.
_OFF_SWITCHES = (
    Option("trace", flag="--trace/--no-trace", click={"hidden": True}),
    Option("progress", flag="--progress/--no-progress", click={"hidden": True}),
    Option("checkpoints", flag="--checkpoints", click={"hidden": True}),
)


@attrs.frozen
class RunRequest:
    """What the user asked for, with no default filled in."""

    inputs: dict[str, Any]
    options: dict[str, Any]
    connector: tuple[str, str] | None
    """The kind (`sim` or `real`) and the target. An offline run has none."""
    connector_options: dict[str, Any]

    @staticmethod
    def flags(plugins: Plugins, *, tools_only: bool = False) -> list[click.Parameter]:
        """Those of `gap run`; with `tools_only`, those that change which tools there are."""
        sim = _connector_flag(plugins, "sim", "SCENE", "Use this simulator.")
        if tools_only:
            return [sim, *_flags_of(option for option in plugins.options.values() if option.gives_tools)]
        return [
            sim,
            _connector_flag(plugins, "real", "ROBOT", "Run on a real robot."),
            *_flags_of(_connector_options(plugins).values()),
            click.Option(
                ["--inputs"], multiple=True, metavar="K=V", help="Set in.K to V, read as JSON if it is JSON."
            ),
            *_flags_of(plugins.options.values()),
            *_flags_of(option for option in _OFF_SWITCHES if option.name not in plugins.options),
        ]

    @classmethod
    def read(
        cls, plugins: Plugins, values: Mapping[str, Any], defaults: Mapping[str, Any] = {}
    ) -> RunRequest:
        """Sort the values of `flags`. `defaults` may name a `sim` or a `real`, for when the user gives neither."""
        source_of = click.get_current_context().get_parameter_source
        given = {
            name: value for name, value in values.items() if source_of(name) is not ParameterSource.DEFAULT
        }
        known = {option.name: option for option in (*_OFF_SWITCHES, *plugins.options.values())}
        options = {name: value for name, value in given.items() if name in known}
        for_connector = {name: value for name, value in given.items() if name in _connector_options(plugins)}
        named = [(kind, given[kind]) for kind in ("sim", "real") if kind in given]
        named = named or [(kind, defaults[kind]) for kind in ("sim", "real") if kind in defaults]
        if len(named) > 1:
            raise BadInput("Give --sim or --real, not both.")
        if offline := [known[name].flag for name in options if known[name].offline]:
            if ignored := [
                f"--{name.replace('_', '-')}" for name in given if name in ("sim", "real", *for_connector)
            ]:
                raise BadInput(f"{offline[0]} opens no simulator or robot. Leave out {', '.join(ignored)}.")
            named = []
        elif for_connector and not named:
            flag = _connector_options(plugins)[next(iter(for_connector))].flag
            raise BadInput(f"{flag} is an option of a connector. Give --sim or --real with it.")
        inputs = dict(map(_parse_input, given.get("inputs", ())))
        return cls(inputs, options, named[0] if named else None, for_connector)

    def open_connector(self, plugins: Plugins) -> Connector | None:
        return self.connector and plugins.open_connector(*self.connector, **self.connector_options)

    def simulator(self, plugins: Plugins) -> AbstractContextManager[Connector | None]:
        """The simulator that was named, to look at its tools. A real robot is never opened for that."""
        kind, target = self.connector or ("", "")
        return plugins.open_connector(kind, target) if kind == "sim" else nullcontext()


def _connector_options(plugins: Plugins) -> dict[str, Option]:
    return {option.name: option for factory in plugins.connectors.values() for option in factory.options}


def _flags_of(options: Iterable[Option]) -> list[click.Parameter]:
    return [click.Option([o.flag, o.name], **{"help": o.help, **o.click}) for o in options if o.flag]


def _connector_flag(plugins: Plugins, kind: str, metavar: str, help: str) -> click.Option:
    def complete(ctx: click.Context, flag: click.Parameter, typed: str) -> list[Any]:
        names = [each.name for each in plugins.connectors.values() if each.kind == kind]
        matching = [name for name in names if name.startswith(typed)]
        return matching or click.Path().shell_complete(ctx, flag, typed)

    return click.Option([f"--{kind}"], metavar=metavar, help=help, shell_complete=complete)


def _parse_input(pair: str) -> tuple[str, Any]:
    name, equals, text = pair.partition("=")
    if not equals or not name:
        raise BadInput("Each --inputs takes NAME=VALUE, as in --inputs count=3.")
    try:
        return name, json.loads(text, parse_constant=str)
    except (ValueError, RecursionError) as fault:
        if text.lstrip().startswith(("{", "[")):
            fix = "Fix it, or put it in double quotes to pass it as text."
            raise BadInput(f"--inputs {name} looks like JSON, but is not: {fault}. {fix}") from fault
        if _NEARLY_JSON.fullmatch(text.strip()):
            raise BadInput(
                f"--inputs {name} is not JSON, and would be passed as text. Write true, false, null or a "
                "number such as 0.5, or put it in double quotes if text is meant."
            ) from fault
        return name, text
