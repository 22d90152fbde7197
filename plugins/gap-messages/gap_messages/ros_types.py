"""The definition of a ROS message type: from the recording, a ROS distribution or the sourced workspace."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from gap_core.errors import BadInput

_DISTRIBUTIONS = (Stores.LATEST, Stores.ROS2_HUMBLE, Stores.ROS2_GALACTIC, Stores.ROS2_FOXY)
"""Newest first. Bags have held their definitions since Iron, and no type changed before Galactic."""
_standard_types = cache(get_typestore)


def full_name(type_name: str) -> str:
    package, _, name = type_name.replace("/msg/", "/").partition("/")
    return f"{package}/msg/{name}"


def types_from_definition(type_name: str, definition: str, *, idl: bool) -> Typestore:
    store = get_typestore(Stores.EMPTY)
    if not idl:
        store.register(get_types_from_msg(definition, type_name))
        return store
    # The parser has no preprocessor, so directives are removed. Each included file is a part of its own.
    for part in re.split(r"(?m)^=+\nIDL: .*\n", re.sub(r"(?m)^[ \t]*#.*", "", definition)):
        if part.strip():
            store.register(get_types_from_idl(part))
    return store


def known_versions(type_name: str) -> list[Typestore]:
    """Each layout that a type has had in a ROS 2 distribution, newest first; or else the workspace's."""
    versions: dict[str, Typestore] = {}
    for store in map(_standard_types, _DISTRIBUTIONS):
        if type_name in store.fielddefs:
            versions.setdefault(store.hash_rihs01(type_name), store)
    return list(versions.values()) or [_workspace_types(type_name)]


def _workspace_types(type_name: str) -> Typestore:
    store, pending = get_typestore(Stores.EMPTY), [type_name]
    while pending:
        name = pending.pop()
        if name in store.fielddefs:
            continue
        if file := _find_msg_file(name):
            store.register(get_types_from_msg(file.read_text(encoding="utf-8"), name))
        elif fields := _standard_types(Stores.LATEST).fielddefs.get(name):
            store.register({name: fields})
        else:
            raise BadInput(
                f"No definition of {name} came with the messages, and it is not a standard type. "
                "Source the ROS workspace that defines it, so that AMENT_PREFIX_PATH leads to its .msg file."
            )
        pending.extend(_nested_types(store, name))
    return store


def _find_msg_file(type_name: str) -> Path | None:
    if not re.fullmatch(r"\w+/msg/\w+", type_name):
        return None
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    files = (Path(prefix, "share", f"{type_name}.msg") for prefix in prefixes)
    return next(filter(Path.is_file, files), None)


def _nested_types(store: Typestore, type_name: str) -> Iterator[str]:
    for _, field in store.fielddefs[type_name][1]:
        element = field[1][0] if field[0] is Nodetype.ARRAY or field[0] is Nodetype.SEQUENCE else field
        if element[0] is Nodetype.NAME:
            yield element[1]
