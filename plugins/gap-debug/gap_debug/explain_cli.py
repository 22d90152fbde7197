"""`gap explain`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import click

from gap_core.api import Plugins
from gap_core.cli.output import json_option, print_json, printable
from gap_debug.explanation import Json, explanation, next_steps

_LONGEST_VALUE = 200
_MOST_LISTED = 5
_STATES = {
    "failed": "failed",
    "succeeded": "succeeded",
    "killed": "was killed",
    "running": "is still running",
}


def explain_command(plugins: Plugins) -> click.Command:
    @click.command("explain")
    @click.argument("trace", type=click.Path())
    @json_option
    def explain(trace: str, as_json: bool) -> None:
        """Say what ended the run of TRACE, where, with what inputs, and how to go further."""
        found = explanation(trace, plugins)
        if as_json:
            print_json(found)
            return
        for heading, lines in _sections(found):
            if lines or not heading.endswith(":"):
                click.secho(printable(heading), bold=True)
                click.echo("".join(f"  {printable(part)}\n" for line in lines for part in line.split("\n")))

    return explain


def _sections(found: Json) -> Iterator[tuple[str, list[str]]]:
    cause = found["cause"]
    visit = cause and cause["visit"]
    state = "was stopped" if cause and cause["kind"] == "stopped" else _STATES[found["state"]]
    ending = f"{found['workflow']} {state} after {found['duration_s']:.2f} s"
    if not visit:
        yield f"{ending}.", [cause["why"]] if cause else []
    else:
        doer = visit["tool"] or visit["script"] or f"a {visit['type']} node"
        places = [f"at {each['file']}:{each['line']}: {each['code']}" for each in visit["raised_at"]]
        yield f"{ending}, at {visit['address']} ({doer}).", [cause["why"], *places]
        yield "Then:", [_step(each) for each in cause["then"]]
        yield "Its inputs:", _fields(visit["inputs"])
        yield "Its output:", _fields(visit["output"])
        yield "Its calls:", _last([_call(each) for each in visit["last_calls"]], visit["call_count"])
        yield "Its arrays:", _last(visit["files"], len(visit["files"]))
    problems = [f"{each['address']}: {each['why']}" for each in found["recovered"]]
    yield "It went on after:", _last(problems, len(problems))
    ways = [line for purpose, command in next_steps(found) for line in (f"# {purpose}", command) if line]
    yield "Next:", [*filter(None, [found["cannot_resume"]]), *ways]


def _step(step: Json) -> str:
    if step["gave"] is None:
        return f"The run came to {step['address']}."
    return f"{step['address']} gave {_shown(step['gave'])}."


def _fields(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}: {_shown(item)}" for name, item in value.items()]
    return [] if value is None else [_shown(value)]


def _call(call: Json) -> str:
    outcome = call["error"] or (_shown(call["response"]) if call["returned"] else "it never returned")
    return f"{call['tool']} {_shown(call['request'])}\n  -> {outcome}"


def _last(lines: list[str], count: int) -> list[str]:
    left_out = [f"({count - _MOST_LISTED:,} before these)"] if count > _MOST_LISTED else []
    return left_out + lines[-_MOST_LISTED:]


def _shown(value: Any) -> str:
    rounded = json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.6g}"))
    text = json.dumps(rounded, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
