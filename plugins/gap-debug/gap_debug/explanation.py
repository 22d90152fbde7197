"""What `gap explain` says of a run, as JSON."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import attrs

from gap_core.api import Plugins
from gap_core.errors import BadInput
from gap_debug.resume_point import resume_point
from gap_debug.resuming import anchored
from gap_trace.cause import Cause, cause_of, is_cancelled
from gap_trace.model import is_failed_checkpoint
from gap_trace.reader import Call, Trace, Value, Visit, open_trace
from gap_trace.recording import Recording, whole_tape

Json = dict[str, Any]

_MOST_CALLS = 5
_MOST_FRAMES = 3
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in .*\n(?:    (.*)\n)?', re.MULTILINE)
_PURPOSES = {
    "resume": "Go on from {resume_at}, with the workflow as it is now",
    "replay": "Run it again on what was recorded, with no robot",
    "debug": "The same, and pause before that visit",
    "explain_child": "Explain the run that it started",
    "view": "See it in the browser",
}
_LIBRARY = re.compile(r"(^|/)(gap_\w+|site-packages|lib/python[\d.]+)/|^<")


def explanation(path: str, plugins: Plugins) -> Json:
    trace = open_trace(path)
    cause, outcome = cause_of(trace), trace.outcome
    return {
        "trace": path,
        "workflow": trace.name,
        "state": trace.state if outcome is None else "succeeded" if outcome.success else "failed",
        "duration_s": outcome.duration_s if outcome else trace.last_event_at - trace.started_at,
        "visits": len(trace.visits),
        "cause": cause and _cause(trace, cause),
        "recovered": list(_recovered(trace, cause)),
        **_ways_on(path, trace, cause, plugins),
    }


def _cause(trace: Trace, cause: Cause) -> Json:
    then = [{"address": each.address, "gave": each.route and each.route.actual} for each in cause.then]
    return {
        "kind": cause.kind,
        "why": cause.why,
        "visit": cause.visit and _visit(trace, cause.visit),
        "then": then,
    }


def _visit(trace: Trace, visit: Visit) -> Json:
    node, details = trace.nodes[visit.node], trace.details(visit)
    values = (details.inputs, details.output)
    failed = (note.data for note in visit.notes if is_failed_checkpoint(note.kind, note.data))
    return {
        "address": visit.address,
        "node": node.name,
        "type": node.type,
        "tool": details.tool,
        "script": node.script,
        "inputs": _data(details.inputs),
        "output": _data(details.output),
        "files": [short(each.file) for value in values if value for each in value.assets if each.file],
        "error": visit.error and attrs.asdict(visit.error),
        "raised_at": _users_frames(visit.error.traceback, node.script) if visit.error else [],
        "call_count": len(details.calls),
        "last_calls": [_call(call) for call in details.calls[-_MOST_CALLS:]],
        "failed_checkpoints": list(failed),
    }


def _data(value: Value | None) -> Any:
    return value and value.data


def _call(call: Call) -> Json:
    return {
        "tool": call.tool,
        "request": _data(call.request),
        "response": _data(call.response),
        "error": call.error and str(call.error),
        "returned": call.finished_at is not None,
    }


def _users_frames(traceback: str, script: str | None) -> list[Json]:
    frames = [
        {"file": short(Path(file)), "line": int(line), "code": code}
        for file, line, code in _FRAME.findall(traceback)
        if not _LIBRARY.search(file) or (script and file.endswith(script))
    ]
    return frames[-_MOST_FRAMES:]


def _recovered(trace: Trace, cause: Cause | None) -> Iterator[Json]:
    """The problems that did not end the run. A visit that only passed an error on is left out."""
    passed_on = {visit.parent for visit in trace.visits if visit.error and not is_cancelled(visit)}
    for visit in trace.visits:
        is_cause = cause is not None and visit is cause.visit
        attempts = [
            note.data for note in visit.notes if note.kind == "attempt" and isinstance(note.data, dict)
        ]
        retried = attempts if visit.finished_at is None else attempts[:-1]
        whys = [
            f"Attempt {each.get('attempt')}: {each.get('error')}" for each in retried if each.get("error")
        ]
        whys = [] if visit.id in passed_on else whys
        if visit.error and visit.caught and not (is_cause or is_cancelled(visit) or visit.id in passed_on):
            whys.append(str(visit.error))
        for note in () if is_cause else visit.notes:
            if is_failed_checkpoint(note.kind, note.data):
                whys.append(f"Checkpoint {note.data.get('name')!r} failed.")
        yield from ({"address": visit.address, "why": why} for why in whys)


def next_steps(found: Json) -> Iterator[tuple[str, str | None]]:
    """What each command of an explanation is for, and the command."""
    if found["resume_at"] and "resume" not in found["commands"]:
        start = f", resume_from={found['resume_from']!r}" if "resume_from" in found else ""
        yield f"To go on from {found['resume_at']}, give its program resume={found['trace']!r}{start}", None
    yield from ((_PURPOSES[name].format(**found), command) for name, command in found["commands"].items())


def steps_from(trace: Trace, visit: Visit, plugins: Plugins) -> list[tuple[str, str | None]]:
    """The same from any visit, for the viewer."""
    path = short(trace.folder.absolute())
    found = {"trace": path, **_ways_on(path, trace, cause_of(trace), plugins, visit)}
    del found["commands"]["view"]
    return [*([(found["cannot_resume"], None)] if found["cannot_resume"] else []), *next_steps(found)]


def _ways_on(
    path: str, trace: Trace, cause: Cause | None, plugins: Plugins, chosen: Visit | None = None
) -> Json:
    ways: Json = {"resume_at": None, "cannot_resume": None, "commands": {}}
    commands, failed = ways["commands"], cause.visit if cause else None
    visit = chosen or failed
    # At the failure itself, `--from` would make a real arm repeat the motions that it had finished.
    address = visit.address if visit and visit is not failed else None
    if address:
        ways["resume_from"] = address
    if cause or address:
        try:
            with closing(Recording(path)) as recording:
                ways["resume_at"] = resume_point(recording, address).visit.address
                if (origin := recording.origin).workflow and (origin.opened_as or not origin.connector):
                    commands["resume"] = shlex.join(
                        ["gap", "resume", path, *(["--from", address] if address else [])]
                    )
        except BadInput as refusal:
            ways["cannot_resume"] = str(refusal)
    if replay := _replay_command(path, plugins):
        commands["replay"] = shlex.join(replay)
        if visit and any(option.flag == "--break" for option in plugins.options.values()):
            # A kill can lose the last calls, and the replay then ends at the resume point.
            is_lost = trace.state == "killed" and not address and ways["resume_at"]
            commands["debug"] = shlex.join(
                [*replay, "--break", ways["resume_at"] if is_lost else visit.address]
            )
    for child in trace.child_runs(visit)[-1:] if visit else ():
        if child.folder:
            commands["explain_child"] = shlex.join(["gap", "explain", short(child.folder)])
    commands["view"] = shlex.join(["gap", "viz", path])
    return ways


def _replay_command(path: str, plugins: Plugins) -> list[str] | None:
    try:
        with closing(whole_tape(Path(path))) as tape:
            origin = tape.recording.origin
    except BadInput:
        return None
    if origin.workflow is None:
        return None
    file = Path(origin.workflow)
    words = ["gap", "run", short(file.parent if file.name == "workflow.json" else file), "--replay", path]
    for name, value in anchored(origin.options, origin).items():
        if (option := plugins.options.get(name)) and option.flag and not option.offline:
            given = value if isinstance(value, list) else [value]
            words += (
                word for each in given if type(each) in (str, int, float) for word in (option.flag, str(each))
            )
    return words


def short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
