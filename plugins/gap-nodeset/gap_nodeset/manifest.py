"""What a server says of its tools, from which the client builds proxies without importing them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

import attrs

from gap_core.findings import Finding
from gap_core.parsing import parse
from gap_core.signature import Signature
from gap_core.tools import Tool
from gap_nodeset.wire import Rubbish


@attrs.frozen
class Described:
    name: str
    signature: Signature
    summary: str
    doc: str
    tags: tuple[str, ...]
    streaming: bool
    takes_context: bool


def write_manifest(tools: Iterable[Tool]) -> list[dict[str, Any]]:
    described = (
        Described(
            tool.name,
            tool.signature,
            tool.summary,
            inspect.getdoc(tool.function) or "",
            tool.tags,
            tool.streaming,
            tool.takes_context,
        )
        for tool in tools
    )
    return [attrs.asdict(each) for each in described]


def read_manifest(manifest: Any) -> list[Described]:
    faults: list[Finding] = []
    described = parse(manifest, list[Described], (), faults)
    if described is None:
        raise Rubbish(f"a manifest that cannot be read ({faults[0].path}: {faults[0].message})")
    return described
