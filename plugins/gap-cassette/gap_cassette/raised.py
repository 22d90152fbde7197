"""Exceptions as data and back. No module is imported for one, and no code of its class is run to build it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from gap_cassette.records import Raised
from gap_core import codec
from gap_core.errors import TaskCancelled


def capture(error: BaseException) -> Raised:
    args = list(error.args)
    if isinstance(error, OSError) and error.filename is not None:
        args.append(error.filename)
    return Raised(
        [_name_of(each) for each in type(error).__mro__ if issubclass(each, BaseException)],
        str(error),
        args if _encodable(args) else [str(error)],
        {name: value for name, value in vars(error).items() if _encodable(value)},
    )


def rebuild(raised: Raised) -> BaseException:
    """The error, of its own class if that is loaded, or else of a namesake under the nearest base that is."""
    if "builtins:KeyboardInterrupt" in raised.classes:
        return TaskCancelled("The recorded run was interrupted here.")
    loaded = _loaded_classes()
    known = [loaded[name] for name in raised.classes if name in loaded]
    if known and _name_of(known[0]) == raised.classes[0]:
        with suppress(Exception):
            error = _instance(known[0], raised)
            if str(error) == raised.message:
                return error
    for base in known:
        with suppress(Exception):
            return _instance(type(raised.name, (base,), {"__str__": lambda self: raised.message}), raised)
    return Exception(raised.message)


def _instance(kind: type[BaseException], raised: Raised) -> BaseException:
    builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: BaseException = builtin.__new__(kind, *raised.args)  # type: ignore[call-overload, unused-ignore]
    builtin.__init__(error, *raised.args)  # type: ignore[misc]
    vars(error).update(raised.attributes)
    return error


def _loaded_classes() -> dict[str, type[BaseException]]:
    found: dict[str, type[BaseException]] = {}
    classes = [BaseException]
    for kind in classes:
        if kind.__module__ != __name__ and not issubclass(kind, KeyboardInterrupt):
            found[_name_of(kind)] = kind
            classes += type.__subclasses__(kind)
    return found


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _encodable(value: Any) -> bool:
    try:
        codec.encode(value)
    except codec.CodecError:
        return False
    return True
