"""`gap export`."""

from __future__ import annotations

from pathlib import Path

import attrs
import click

from gap_core.api import Plugins
from gap_core.cli.output import complain, json_option, print_json, print_table, printable


def export_command(plugins: Plugins) -> click.Command:
    return _export


@click.command("export")
@click.argument("trace", type=click.Path(path_type=Path))
@click.argument("file", type=click.Path(path_type=Path), metavar="FILE.mcap")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@json_option
def _export(trace: Path, file: Path, force: bool, as_json: bool) -> None:
    """Write a trace's control steps, images, transforms, clouds and visits, for Foxglove and Rerun."""
    from gap_export.export import export

    summary = export(trace, file, force=force)
    for warning in summary.warnings:
        complain(warning, label="warning")
    if as_json:
        print_json(attrs.asdict(summary))
        return
    rows = [(name, topic.type, f"{topic.messages:,}") for name, topic in summary.topics.items()]
    print_table(["Topic", "Type", "Messages"], rows)
    size_mb = file.stat().st_size / 1e6
    click.echo(printable(f"Wrote {summary.duration_s:.1f} s of the run to {file} ({size_mb:.1f} MB)."))
