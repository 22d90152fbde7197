"""Strict reading of the JSON that people write, with each fault reported at its path."""

import json
import typing
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs
import cattrs
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn

from gap_core.errors import BadInput
from gap_core.findings import Finding, JsonPath, error, format_path, listing, suggest

MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 100

_TRAILING_COMMA = "Remove the comma before the closing bracket."

_T = TypeVar("_T")
_Hook = Callable[[Any, Any], Any]
_WORDS: dict[type, str] = {
    dict: "an object",
    list: "a list",
    tuple: "a list",
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    type(None): "null",
}


class InvalidValue(ValueError):
    """Raised by a structure hook or an attrs validator to refuse a value."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message, fix)
        self.message = message
        self.fix = fix


def wrong_type(value: object, wanted: str) -> InvalidValue:
    found = _WORDS.get(type(value), f"a {type(value).__name__}")
    return InvalidValue(f"This is {found}.", f"Write {wanted} here.")


def read_json(path: Path, refusal: type[BadInput] = BadInput) -> Any:
    """Parse a file. An unreadable one, bad JSON or a key written twice raises `refusal`."""
    repeated: dict[int, tuple[object, str]] = {}

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built = dict(pairs)
        if len(built) < len(pairs):
            repeated[id(built)] = built, Counter(key for key, _ in pairs).most_common(1)[0][0]
        return built

    raw = _read_bytes(path, refusal)
    try:
        data = json.loads(raw, object_pairs_hook=build)
    except json.JSONDecodeError as fault:
        position, fix = _diagnosis(fault)
        at = json.JSONDecodeError(fix, fault.doc, position)
        raise refusal(
            f"{path}, line {at.lineno}, column {at.colno}: this is not valid JSON. {fix}"
        ) from fault
    except UnicodeDecodeError as fault:
        line = raw.count(b"\n", 0, fault.start) + 1
        raise refusal(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from fault
    except RecursionError:
        raise refusal(f"{path} nests more than {MAX_NESTING} levels deep. Flatten it.") from None
    except ValueError as fault:
        raise refusal(f"{path} holds a number with too many digits. Write it as a string.") from fault
    for place, found in _objects(data) if repeated else ():
        if id(found) in repeated:
            key = repeated[id(found)][1]
            raise refusal(f"{path}: {format_path(place)} has the key {key!r} twice. Keep one of them.")
    return data


def _read_bytes(path: Path, refusal: type[BadInput]) -> bytes:
    most_mib = MAX_FILE_BYTES >> 20
    try:
        with path.open("rb") as file:  # It may be a pipe, whose size cannot be asked.
            raw = b"".join(islice(iter(partial(file.read, 2**20), b""), most_mib + 1))
    except (OSError, ValueError) as fault:
        raise refusal(f"Cannot read {path}: {getattr(fault, 'strerror', fault)}.") from fault
    if len(raw) > MAX_FILE_BYTES:
        raise refusal(f"{path} is larger than {most_mib} MiB. Keep bulk data in other files.")
    return raw


def _diagnosis(fault: json.JSONDecodeError) -> tuple[int, str]:
    """Where the mistake is, which may be before where the parser gave up, and how to fix it."""
    before, after = fault.doc[: fault.pos].rstrip(), fault.doc[fault.pos :]
    if before.endswith(",") and after.startswith(("]", "}")):
        return len(before) - 1, _TRAILING_COMMA
    if "trailing comma" in fault.msg:  # Python 3.13 says so itself.
        fix = _TRAILING_COMMA
    elif not fault.doc.strip():
        fix = "The file is empty."
    elif fault.doc.startswith("{\\rtf"):
        fix = "It is rich text. Save it as plain text (in TextEdit: Format, Make Plain Text)."
    elif after.startswith(("//", "/*", "#")):
        fix = "JSON has no comments: remove this one."
    elif after.startswith(("'", "\u201c", "\u201d", "\u2018", "\u2019")):
        fix = 'Use straight double quotes (").'
    elif "escape" in fault.msg:
        fix = "A backslash begins an escape. In a path, write / instead."
    elif after[:1] > "\x7f" and not after[0].isprintable():
        fix = f"Remove this invisible character ({unicodedata.name(after[0], 'unnamed').lower()})."
    else:
        fix = f"{fault.msg.removesuffix(' at')}."
    return fault.pos, fix


def _objects(data: Any) -> Iterator[tuple[JsonPath, Any]]:
    pending: list[tuple[JsonPath, Any]] = [((), data)]
    while pending:
        path, value = pending.pop()
        yield path, value
        children = value.items() if isinstance(value, dict) else enumerate(value)
        pending.extend(((*path, key), child) for key, child in children if isinstance(child, dict | list))


def _expecting(*types: type, then: _Hook | None = None) -> _Hook:
    def hook(value: Any, hint: Any) -> Any:
        if not isinstance(value, types) or (type(value) is bool and bool not in types):
            raise wrong_type(value, _WORDS[types[0]])
        return then(value, hint) if then else value

    return hook


def _choice(value: Any, hint: Any) -> Any:
    choices = typing.get_args(hint)
    if value not in choices:
        raise InvalidValue("This is not an allowed value.", f"Use one of {listing(choices)}.")
    return value


def record_hook(record: Any, converter: cattrs.Converter) -> _Hook:
    """The usual structure hook of an attrs class."""
    return _expecting(dict, then=make_dict_structure_fn(record, converter, _cattrs_forbid_extra_keys=True))


def strict_converter() -> cattrs.Converter:
    """A converter that changes no value's type and allows no unknown key."""
    made = cattrs.Converter()
    for scalar in (str, int, bool):
        made.register_structure_hook(scalar, _expecting(scalar))
    made.register_structure_hook(float, _expecting(float, int))
    made.register_structure_hook_func(lambda hint: getattr(hint, "__origin__", None) is Literal, _choice)
    factories: dict[Callable[[Any], bool], Callable[[Any], _Hook]] = {
        lambda hint: typing.get_origin(hint) is list: lambda hint: _expecting(
            list, tuple, then=list_structure_factory(hint, made)
        ),
        lambda hint: typing.get_origin(hint) is dict: lambda hint: _expecting(
            dict, then=mapping_structure_factory(hint, made)
        ),
        attrs.has: lambda hint: record_hook(hint, made),
    }
    for applies, factory in factories.items():
        made.register_structure_hook_factory(applies, factory)
    return made


CONVERTER = strict_converter()


def parse(
    data: Any, hint: type[_T], path: JsonPath, faults: list[Finding], converter: cattrs.Converter = CONVERTER
) -> _T | None:
    """Structure `data` as `hint`, or add all that is wrong with it to `faults`."""
    try:
        return converter.structure(data, hint)
    except (cattrs.BaseValidationError, ValueError, TypeError) as fault:
        faults.extend(_explain(fault, path))
        return None


def unknown_key(key: object, known: list[str], path: JsonPath) -> Finding:
    return error("unknown-key", (*path, str(key)), f"Unknown key {key!r}.", suggest(str(key), known))


def missing_key(key: str, path: JsonPath) -> Finding:
    return error("missing-key", path, f"The key {key!r} is missing.", "Add it.")


def _explain(fault: BaseException, path: JsonPath) -> Iterator[Finding]:
    if isinstance(fault, cattrs.ClassValidationError):
        inside, whole = fault.group_exceptions()
        for cause, field in inside:
            if isinstance(cause, KeyError):
                yield missing_key(field.name, path)
            else:
                yield from _explain(cause, (*path, field.name))
        for cause in whole:
            yield from _explain(cause, path)
    elif isinstance(fault, cattrs.IterableValidationError):
        for cause, item in fault.group_exceptions()[0]:
            yield from _explain(cause, (*path, item.index))
    elif isinstance(fault, cattrs.ForbiddenExtraKeysError):
        known = [field.name for field in attrs.fields(fault.cl)]
        yield from (unknown_key(key, known, path) for key in sorted(fault.extra_fields, key=str))
    elif isinstance(fault, InvalidValue):
        yield error("bad-value", path, fault.message, fault.fix)
    elif isinstance(fault, BadInput):
        yield error("bad-value", path, str(fault), "")  # It says how to fix it.
    else:
        yield error("bad-value", path, f"{fault}.", "Correct the value.")
