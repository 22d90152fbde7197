"""Reading the JSON files that describe a simulated scene or a real cell."""

from __future__ import annotations

import math
import re
import typing
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import attrs

from gap_core.api import parse, read_json, strict_converter
from gap_core.errors import BadInput
from gap_core.findings import Finding
from gap_core.types import pose_to_matrix
from gap_robot_connector.arm import Array

Range: TypeAlias = tuple[float, float]

VERSION = 1
_MAX_NUMBER = 1e6
_MAX_CHARACTERS = 1000
_FURTHEST_M = 20
_TYPE_CHECKER = strict_converter()
_T = TypeVar("_T")


def read_settings(path: Path, record: type[_T]) -> _T:
    """The file as an attrs `record`. All that is wrong with it comes in one `BadInput`."""
    data = read_json(path)
    if not isinstance(data, dict) or "version" not in data:
        raise BadInput(f'{path} has no version. Write one object, and begin it with "version": {VERSION}.')
    if (version := data.pop("version")) != VERSION or version is True:
        raise BadInput(f"{path} has version {version!r:.40}, and this release reads only version {VERSION}.")
    converter = strict_converter()
    converter.register_structure_hook(float, _number)
    converter.register_structure_hook(str, _text)

    def fixed_list(value: Any, hint: Any) -> tuple[Any, ...]:
        items = typing.get_args(hint)
        _TYPE_CHECKER.structure(value, list[Any])
        if items[-1] is not Ellipsis and len(value) != len(items):
            raise invalid(f"This list has a length of {len(value)}.", f"Give {len(items)} items.")
        return tuple(converter.structure(value, list[items[0]]))  # type: ignore[valid-type]

    converter.register_structure_hook_func(
        lambda hint: getattr(hint, "__origin__", None) is tuple, fixed_list
    )
    faults: list[Finding] = []
    if (settings := parse(data, record, (), faults, converter)) is None:
        raise BadInput(
            "\n".join(f"{path}: {each.path}: {each.message} {each.fix}".strip() for each in faults[:20])
        )
    return settings


def invalid(message: str, fix: str) -> BadInput:
    """What a validator raises. The parser adds the value's place in the file."""
    return BadInput(f"{message} {fix}")


def _number(value: Any, hint: Any) -> float:
    _TYPE_CHECKER.structure(value, float)
    if not abs(value) <= _MAX_NUMBER:
        raise invalid(f"This is {value!r:.40}.", f"Write a finite number, no larger than {_MAX_NUMBER:,.0f}.")
    return float(value)


def _text(value: Any, hint: Any) -> str:
    _TYPE_CHECKER.structure(value, str)
    if len(value) > _MAX_CHARACTERS:
        raise invalid(f"This has {len(value):,} characters.", f"Write at most {_MAX_CHARACTERS:,}.")
    if control := re.search(r"[\x00-\x1f\ud800-\udfff]", value):
        raise invalid(
            f"This holds the character {control[0]!a}.", "Remove it. In a path, write / for a backslash."
        )
    return str(value)


def between(low: float, high: float, default: Any = attrs.NOTHING) -> Any:
    """A field for a number from `low` to `high`."""

    def check(record: object, field: attrs.Attribute[float], value: float) -> None:
        if not low <= value <= high:
            raise invalid(f"{field.name} is {value}.", f"Give a number from {low:g} to {high:g}.")

    return attrs.field(default=default, validator=check)


def ascending(record: object, field: attrs.Attribute[Any], ranges: tuple[Range, ...]) -> None:
    if any(low >= high for low, high in ranges):
        raise invalid(f"A range of {field.name} is empty.", "Write each as [least, most].")


def named_once(record: object, field: attrs.Attribute[Any], items: tuple[Any, ...]) -> None:
    if len({each.name for each in items}) < len(items):
        raise invalid(f"Two of the {field.name} have the same name.", "Rename one, or remove it.")


@attrs.frozen
class Position:
    x: float
    y: float
    z: float


def in_metres(record: object, field: attrs.Attribute[Any], value: Position | Pose) -> None:
    """For a camera or an obstacle. In millimetres it would lie far away, and silently guard nothing."""
    position = value.position if isinstance(value, Pose) else value
    if (far_m := math.hypot(*attrs.astuple(position))) > _FURTHEST_M:
        raise invalid(f"This {field.name} is {far_m:.0f} m away.", f"Give metres, up to {_FURTHEST_M}.")


@attrs.frozen
class Rotation:
    w: float
    x: float
    y: float
    z: float

    def __attrs_post_init__(self) -> None:
        if abs(sum(part**2 for part in attrs.astuple(self)) - 1) > 0.02:
            raise invalid("This quaternion's length is not 1.", "Normalise it.")


@attrs.frozen
class Pose:
    """An `Se3Pose` as a file has it. Its keys leave no doubt of the quaternion's order."""

    position: Position
    rotation: Rotation

    def matrix(self) -> Array:
        pose: Any = attrs.asdict(self)
        return pose_to_matrix(pose)
