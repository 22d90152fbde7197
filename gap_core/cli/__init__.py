"""The `gap` command: a shell around the commands that plugins give."""

import errno
import gc
import logging
import os
import pkgutil
import sys
from typing import Any

import click

import gap_core
from gap_core.api import load_plugins
from gap_core.cli.output import BAD_INPUT, FAILED, INTERRUPTED, complain
from gap_core.commands import Command
from gap_core.errors import BadInput, PipelineError, RunHalted
from gap_core.findings import nearest


class _Shell(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(load_plugins().table(Command))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        plugins = load_plugins()
        commands = plugins.table(Command)
        if cmd_name not in commands:
            if advice := plugins.absent("command", cmd_name):
                raise BadInput(f"No plugin gives the command {cmd_name!r}. {advice}")
            if not ctx.resilient_parsing and (close := nearest(cmd_name, commands)):
                ctx.fail(f"No such command {cmd_name!r}. Did you mean {close!r}?")
            return None
        build = commands[cmd_name].build
        command: click.Command = (pkgutil.resolve_name(build) if isinstance(build, str) else build)(plugins)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # From the records, so that the help loads no command.
        with formatter.section("Commands"):
            formatter.write_dl(
                sorted((each.name, each.summary) for each in load_plugins().table(Command).values())
            )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as fault:
            name = fault.option_name.lstrip("-").replace("-", "_")
            if not (advice := load_plugins().absent("option", name)):
                raise
            complain(f"No plugin gives the option {fault.option_name}. {advice}")
            ctx.exit(BAD_INPUT)
        except (PipelineError, RunHalted) as fault:
            complain(str(fault))
            ctx.exit(BAD_INPUT if isinstance(fault, BadInput) else FAILED)
        except OSError as fault:
            if fault.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            complain(
                f"Cannot write {fault.filename or 'the output'}: {fault.strerror}. Make room, and try again."
            )
            ctx.exit(FAILED)
        except KeyboardInterrupt:
            complain("Interrupted.", label="")
            ctx.exit(INTERRUPTED)


class _LogToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage(), label=record.levelname.lower())


@click.group(cls=_Shell, name="gap", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(gap_core.__version__, prog_name="gap")
def cli() -> None:
    """Run robot tasks written as graphs."""


def main() -> None:
    gc.freeze()  # To search what has been imported for garbage takes a seventh of a short command's time.
    logger = logging.getLogger("gap")
    logger.addHandler(_LogToStderr(logging.WARNING))
    logger.propagate = False
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115, PTH123 - it is None if a service closed it
    try:
        cli(sys.argv[1:], prog_name="gap")
    finally:
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Python would try it again as it exits, and change the exit status to 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
