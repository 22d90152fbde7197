"""The commands that the operator types at a pause."""

from __future__ import annotations

import json
import sys
from typing import Any

from gap_control import terminal
from gap_core.cli.output import printable
from gap_core.findings import suggest
from gap_core.values.plain import PlainWalker
from gap_core.values.shapes import Shape
from gap_debug.breakpoints import into_pdb
from gap_debug.breakpoints.pausing import Pause

_ACTIONS = {"c": "continue", "continue": "continue", "s": "step", "step": "step", "q": "stop", "stop": "stop"}
_HELP = """\
  c, continue       go on to the next breakpoint
  s, step           pause before the next visit
  inputs [PATH]     show the node's inputs, or a part such as pose.position
  outputs [PATH]    show what earlier nodes gave
  set PATH JSON     change an input, as in: set pose.position.z 0.3
  pdb               open pdb, in the node's code if it has any
  q, stop           stop the run"""
_LINE_CHARS = 160
_MOST_CHARS = 5000


class _Mistyped(Exception):
    pass


def prompt(pause: Pause) -> str:
    with terminal.taken(pause.ctx):
        fields = pause.ctx.node.fields
        what = next((fields[key] for key in ("tool", "script", "use") if key in fields), pause.ctx.node.type)
        _say(f"\nPaused before {pause.address} ({what}). Type help for the commands.")
        if pause.ctx.replaying and not pause.ctx.run.setup.offline:
            _say("This is in the replayed part. The run goes live, and may move, after it.")
        _show(pause, pause.inputs, "")
        while (line := terminal.read_line(pause.ctx, "(gap) ")) is not None:
            try:
                if action := _obey(pause, *line.partition(" ")[::2]):
                    return action
            except _Mistyped as mistake:
                _say(str(mistake))
        return "stop"  # With nobody there, nothing more may move.


def _obey(pause: Pause, command: str, rest: str) -> str | None:
    if command in _ACTIONS and not rest:
        return _ACTIONS[command]
    if command in ("inputs", "outputs"):
        _show(pause, getattr(pause, command), rest.strip())
    elif command == "set":
        path, _, text = rest.strip().partition(" ")
        _set(pause, path, text)
        _show(pause, pause.inputs, "")
    elif command == "pdb":
        if into_pdb.function_of(pause.ctx):
            return "pdb"
        import pdb

        _say(
            "This node has no code here. pdb has `inputs`, `outputs` and `ctx`; its c comes back to the pause."
        )
        pdb.Pdb(nosigint=True).run(
            "pass", {"inputs": pause.inputs, "outputs": pause.outputs, "ctx": pause.ctx}
        )
    elif command:
        _say(_HELP)
    return None


def _show(pause: Pause, value: Any, path: str) -> None:
    for part in filter(None, path.split(".")):
        value = value[_key(value, part)]
    plain = PlainWalker(pause.ctx.run.secrets).convert(value)
    if not isinstance(plain, dict):
        _say(_shortened(plain, _MOST_CHARS))
        return
    for name, each in plain.items():
        _say(f"  {name} = {_shortened(each, _LINE_CHARS)}")


def _shortened(plain: Any, most: int) -> str:
    text = json.dumps(plain, ensure_ascii=False)
    return text if len(text) <= most else f"{text[:most]}..."


def _key(container: Any, part: str) -> Any:
    if isinstance(container, dict):
        keys = {str(key): key for key in container}
    else:
        keys = {str(index): index for index in range(len(container) if isinstance(container, list) else 0)}
    if part not in keys:
        raise _Mistyped(f"There is no {part!r} there. {suggest(part, keys)}")
    return keys[part]


def _set(pause: Pause, path: str, text: str) -> None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise _Mistyped('Write set PATH JSON, as in: set pose.position.z 0.3, or: set name "cube"') from None
    ctx, (name, *parts) = pause.ctx, path.split(".")
    setup = ctx.run.setup
    parameters = setup.kinds[ctx.node.type].signature(ctx.node, into_pdb.graph_of(ctx), setup).parameters
    container, key = pause.inputs, _key(pause.inputs if parts else {**parameters, **pause.inputs}, name)
    wanted = parameters[name].shape if name in parameters else Shape()
    for part in parts:
        container, wanted = container[key], wanted.part(part) or Shape()
        key = _key(container, part)
    if not _shape_of(value).fits(wanted):
        raise _Mistyped(f"{path} must be {wanted.name}, which {text.strip():.60} is not.")
    container[key] = value


def _shape_of(value: Any) -> Shape:
    if isinstance(value, dict):
        return Shape("record", fields={key: _shape_of(each) for key, each in value.items()})
    return Shape.named("None" if value is None else type(value).__name__) or Shape()


def _say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)
