"""The interfaces of external tools: noting them, standing in for them, and seeing what has changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import attrs

from gap_core.errors import ToolError
from gap_core.extensions import Setup
from gap_core.manifest import NODESET_FILES, Manifest
from gap_core.registry import prefix_of
from gap_core.secrets import REDACTED, Secrets, is_secret_key
from gap_core.shapes import Shape
from gap_core.signature import OPEN, Parameter, Signature
from gap_core.tools import Tool, ToolPack

_UNKNOWN = "Unknown"
"""The name of a shape that `declared` could not tell."""


def manifest_of(tool: Tool, secrets: Secrets) -> Manifest:
    parameters = {
        name: attrs.evolve(each, default=each.default and _kept_default(name, each.default, secrets))
        for name, each in tool.signature.parameters.items()
    }
    signature = attrs.evolve(tool.signature, parameters=parameters)
    return attrs.evolve(Manifest.of(tool), signature=signature, summary=secrets.scrub(tool.summary))


def _kept_default(name: str, default: str, secrets: Secrets) -> str:
    # A default is text that may be cut short, so a secret inside a dict cannot be picked out of it.
    hidden = is_secret_key(name) or any(map(is_secret_key, default.split("'")))
    return REDACTED if hidden else secrets.scrub(default)


def stand_in(name: str, manifest: Manifest) -> Tool:
    def replayed(**arguments: Any) -> NoReturn:
        """It is answered from a cassette."""
        raise ToolError(name, "It is answered from a cassette, so call it through ctx.tool.")

    return manifest.stand_in(name, replayed)


def declared_signatures(setup: Setup, manifests: Mapping[str, Manifest]) -> dict[str, Signature]:
    """What the source of the installed packs, and of the nodesets' files, declares for these tools."""
    prefixes = set(map(prefix_of, manifests))
    packs = [each for _, each in setup.plugins.tools if isinstance(each, ToolPack) and each.name in prefixes]
    if not packs and NODESET_FILES not in setup.shared:
        return {}
    from gap_cassette.declared import declared_in, file_of

    signatures: dict[str, Signature] = {}
    for pack in packs:
        if isinstance(pack.source, str) and (file := file_of(pack.source)):
            signatures |= declared_in(file, pack.name)
    for file in setup.shared.get(NODESET_FILES, ()):
        signatures |= declared_in(file)
    # Behind a decorator that hides a function's signature, its source says nothing.
    return {
        name: signatures[name] for name in manifests.keys() & signatures if manifests[name].signature != OPEN
    }


def misdeclared(setup: Setup, manifests: Mapping[str, Manifest]) -> list[str]:
    """The tools that, once running, are not what their source declares. A replay would take that for a change."""
    declared = declared_signatures(setup, manifests)
    return sorted(name for name, each in declared.items() if any(changes(manifests[name].signature, each)))


def changes(recorded: Signature, now: Signature, *, typed: bool = True) -> Iterator[str]:
    """How an interface differs from the recorded one; with `typed` off, in its parameters' names only."""
    for name in recorded.parameters | now.parameters:
        old, new = recorded.parameters.get(name), now.parameters.get(name)
        if old is None or new is None:
            yield f"the parameter {name!r} is {'new' if new else 'gone'}"
        elif typed and not _same(old, new):
            was, now_is = _spelled(name, old), _spelled(name, new)
            yield f"the parameter {name!r} was {was}, and is {'another ' * (was == now_is)}{now_is}"
    if typed and recorded.takes_any != now.takes_any:
        yield f"**kwargs is {'new' if now.takes_any else 'gone'}"
    if typed and not _same_shape(recorded.returns, now.returns):
        old_name, new_name = recorded.returns.name, now.returns.name
        yield f"it returned {old_name}, and returns {'another ' * (old_name == new_name)}{new_name}"


def _same(old: Parameter, new: Parameter) -> bool:
    # A default in angle brackets is a secret, or an object whose text holds its address.
    unknown = "<" in (old.default or "") or new.default == "<unknown>"
    if old.required != new.required or (old.default != new.default and not unknown):
        return False
    if old.default == "None":  # Python 3.10 then adds None to the hint, and later ones do not.
        return _same_shape(_without_none(old.shape), _without_none(new.shape))
    return _same_shape(old.shape, new.shape)


def _without_none(shape: Shape) -> Shape:
    members = tuple(each for each in shape.items if each.kind != "none")
    if shape.kind != "union":
        return shape
    return members[0] if len(members) == 1 else Shape("union", items=members)


def _same_shape(old: Shape, new: Shape) -> bool:
    if new.name == _UNKNOWN:
        return True
    unknown = {key for key, shape in new.fields.items() if shape.name == _UNKNOWN}
    return (
        (old.kind, old.name, len(old.items)) == (new.kind, new.name, len(new.items))
        and all(map(_same_shape, old.items, new.items))
        and old.fields.keys() == new.fields.keys()
        and all(_same_shape(shape, new.fields[key]) for key, shape in old.fields.items())
        and set(old.required) - unknown == set(new.required) - unknown
    )


def _spelled(name: str, parameter: Parameter) -> str:
    default = parameter.default and _kept_default(name, parameter.default, Secrets())
    return parameter.shape.name + ("" if parameter.required else f" = {default}")
