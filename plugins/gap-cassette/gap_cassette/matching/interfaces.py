"""The interfaces of external tools: recording them, standing in for them, and finding what has changed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import attrs

from gap_cassette.records import KWARGS, RETURN, UNKNOWN, Declaration, Header, Interface
from gap_codec import Manifest
from gap_core.errors import ToolError
from gap_core.extensions import Setup
from gap_core.tools import Tool, ToolPack
from gap_core.values.secrets import Secrets

_BUILTIN_HINT = re.compile(r"(str|int|float|bool|None|list\[|\]| \| )+")
"""A hint that a manifest spells as its source does."""


def manifest_of(tool: Tool, secrets: Secrets) -> Manifest:
    parameters = {
        name: attrs.evolve(each, default=each.default and _safe_default(name, each.default, secrets))
        for name, each in tool.signature.parameters.items()
    }
    signature = attrs.evolve(tool.signature, parameters=parameters)
    return attrs.evolve(Manifest.of(tool), signature=signature, summary=secrets.scrub(tool.summary))


def _safe_default(name: str, default: str, secrets: Secrets) -> str:
    # A default is text that may be cut short, so a secret inside a dict cannot be picked out of it.
    for key in filter(Secrets.is_key, [name, *default.split("'")] if "'" in default else []):
        if "..." in default or Secrets({key: default}).scrub(default, message=True) != default:
            return Secrets.REDACTED
    return secrets.scrub(default)


def stand_in(name: str, manifest: Manifest) -> Tool:
    def replayed(**arguments: Any) -> NoReturn:
        """It is answered from a cassette."""
        raise ToolError(name, "It is answered from a cassette, so call it through ctx.tool.")

    return manifest.stand_in(name, replayed)


def header_fields(setup: Setup, tools: Mapping[str, Tool], secrets: Secrets) -> dict[str, Any]:
    """What a cassette's header says of these tools."""
    manifests = {name: manifest_of(tool, secrets) for name, tool in tools.items()}
    described = {name: attrs.asdict(each, filter=_says_something) for name, each in manifests.items()}
    return {"manifests": described, **_source_fields(setup, manifests)}


def _says_something(field: object, value: Any) -> bool:
    """An empty field is at its default. Leaving those out halves the time to open a cassette."""
    return value not in ((), [], {})


def _source_fields(setup: Setup, manifests: Mapping[str, Manifest]) -> dict[str, Any]:
    """The header's `hints` and `misdeclared`. No default is stored from a source, as it may be a secret."""
    found = _read_sources(setup, manifests)
    hints = {
        tool: {name: {"hint": each.hint, "digests": each.digests} for name, each in interface.items()}
        for tool, interface in found.items()
    }
    misleading = [name for name, now in found.items() if any(_changes_in_source(manifests[name], {}, now))]
    return {key: value for key, value in {"hints": hints, "misdeclared": misleading}.items() if value}


def changed_tools(setup: Setup, header: Header, *, typed: bool) -> dict[str, list[str]]:
    """How each recorded tool has changed: by the tool itself if it is loaded, or else by its source."""
    sources, found = _read_sources(setup, header.manifests), {}
    for name, manifest in header.manifests.items():
        if tool := setup.tools.loaded(name):
            found[name] = list(changes(manifest, Manifest.of(tool), typed=typed))
        elif name in sources and name not in header.misdeclared:
            found[name] = list(_changes_in_source(manifest, header.hints.get(name, {}), sources[name], typed))
    return {name: each for name, each in found.items() if each}


def changes(recorded: Manifest, now: Manifest, *, typed: bool = True) -> Iterator[str]:
    """How an interface differs from the recorded one; with `typed` off, in its parameters' names only."""
    return _changes(_interface_of(recorded), _interface_of(now), typed)


def _read_sources(setup: Setup, manifests: Mapping[str, Manifest]) -> dict[str, Interface]:
    """What the source of the installed packs, and of the nodesets' files, declares for these tools."""
    prefixes = {name.partition(".")[0] for name in manifests}
    packs = [each for _, each in setup.plugins.tools if isinstance(each, ToolPack) and each.name in prefixes]
    if not packs and not setup.tool_files:
        return {}
    from gap_cassette.matching.signatures import Sources, file_of

    sources, found = Sources(), dict[str, Interface]()
    for pack in packs:
        if isinstance(pack.source, str) and (file := file_of(pack.source)):
            found |= sources.tools_in(file, pack.name)
    for file in setup.tool_files:
        found |= sources.tools_in(file)
    # A manifest of `**kwargs` alone is that of a decorator which hides the function's signature.
    return {
        name: found[name]
        for name, manifest in manifests.items()
        if name in found and (manifest.signature.parameters or not manifest.signature.takes_any)
    }


def _changes_in_source(
    manifest: Manifest, hints: Interface, now: Interface, typed: bool = True
) -> Iterator[str]:
    """Source is compared with recorded source. A cassette that has none can tell only about builtin types."""
    recorded = _interface_of(manifest)
    for name in recorded.keys() & now.keys():
        stored = hints.get(name) or (recorded[name] if _BUILTIN_HINT.fullmatch(now[name].hint) else now[name])
        recorded[name] = attrs.evolve(stored, default=recorded[name].default)
    return _changes(recorded, now, typed)


def _interface_of(manifest: Manifest) -> Interface:
    signature = manifest.signature
    interface = {
        name: Declaration(
            each.shape.name, _records_in(each.shape), None if each.required else each.default or UNKNOWN
        )
        for name, each in signature.parameters.items()
    }
    if signature.takes_any:
        interface[KWARGS] = Declaration()
    return interface | {RETURN: Declaration(signature.returns.name, _records_in(signature.returns))}


def _records_in(shape: Any) -> dict[str, str]:
    """The fields of each TypedDict within a manifest's type, as text."""
    found = {}
    for inner in (*shape.items, *shape.fields.values()):
        found.update(_records_in(inner))
    if shape.kind == "record":
        fields = sorted((key, each.name, key in shape.required) for key, each in shape.fields.items())
        found[shape.name] = str(fields)
    return found


def _changes(recorded: Interface, now: Interface, typed: bool) -> Iterator[str]:
    for name in recorded | now:
        old, new = recorded.get(name), now.get(name)
        subject = name if name == KWARGS else f"the parameter {name!r}"
        if old is None or new is None:
            if typed or name != KWARGS:
                yield f"{subject} is {'new' if new else 'gone'}"
        elif typed and not _same(old, new):
            was, now_is = _shown(name, old), _shown(name, new)
            now_is = f"another {now_is}" if was == now_is else now_is
            yield (
                f"it returned {was}, and returns {now_is}"
                if name == RETURN
                else f"{subject} was {was}, and is {now_is}"
            )


def _same(old: Declaration, new: Declaration) -> bool:
    # A default in angle brackets is a secret, or an object whose text holds its address.
    unknown = old.default and new.default and ("<" in old.default or new.default == UNKNOWN)
    # Python 3.10 adds None to the hint of a parameter whose default is None, and later ones do not.
    implied = {"None"} if old.default == "None" else set()
    return (
        (old.default == new.default or bool(unknown))
        and {*old.hint.split(" | "), *implied} == {*new.hint.split(" | "), *implied}
        and all(new.digests.get(name, digest) == digest for name, digest in old.digests.items())
    )


def _shown(name: str, declaration: Declaration) -> str:
    if declaration.default is None:
        return declaration.hint
    return f"{declaration.hint} = {_safe_default(name, declaration.default, Secrets())}"
