"""`gap resume`."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Any

import attrs
import click

from gap_core.api import Plugins
from gap_core.cli.flags import RunRequest
from gap_core.cli.run import run_and_exit
from gap_core.errors import BadInput
from gap_debug.resuming import connector_of
from gap_trace.recording import Recording

_HELP = """Replay TRACE up to the visit where it failed, and go on live, with the workflow as it is now.

The connector, the inputs and the options are those of that run, unless they are given again.
"""


def resume_command(plugins: Plugins) -> click.Command:
    def resume(path: str, address: str | None, workflow: str | None, as_json: bool, **values: Any) -> None:
        with closing(Recording(path)) as recording:
            graph = workflow or _workflow_of(recording)
            is_named = values["sim"] or values["real"]
            opened = None if is_named or not recording.origin.connector else connector_of(recording)
        request = RunRequest.read(plugins, values, {opened[0]: opened[1]} if opened else {})
        request = attrs.evolve(
            request,
            options={**request.options, "resume": path, "resume_from": address},
            connector_options={**(opened[2] if opened else {}), **request.connector_options},
        )
        run_and_exit(plugins, graph, request, as_json)

    params = [
        click.Argument(["path"], metavar="TRACE", type=click.Path()),
        click.Option(
            ["--from", "address"],
            metavar="ADDRESS",
            help="Go live at the start of this visit, such as grasp@1/close@0, or of this node's last.",
        ),
        click.Option(["--workflow"], type=click.Path(), help="Where the workflow is, if it has moved."),
        *(flag for flag in RunRequest.flags(plugins) if flag.name not in ("replay", "match")),
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as one JSON object."),
    ]
    return click.Command("resume", callback=resume, params=params, help=_HELP)


def _workflow_of(recording: Recording) -> str:
    file = recording.origin.workflow
    if file is None:
        raise BadInput(
            f"The workflow of {recording.name} was made in Python, and has no file. "
            "Resume it there, with resume=TRACE, or give --workflow."
        )
    if not os.path.isfile(file):  # noqa: PTH113 - `Path.is_file` can raise
        raise BadInput(
            f"The workflow of {recording.name} is no longer at {file}. Say where, with --workflow."
        )
    return file
