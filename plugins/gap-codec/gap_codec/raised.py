"""Exceptions as data and back, for a cassette or another process.

No module is imported to build one, and its class's constructor is not run.
"""

from __future__ import annotations

from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

import attrs

from gap_codec.values import CodecError, encode


@attrs.frozen
class Raised:
    classes: list[str]
    """Its class and then the bases, each as `module:qualname`."""
    message: str
    args: list[Any] = attrs.field(factory=list)
    attributes: dict[str, Any] = attrs.field(factory=dict)
    """Those that the codec can hold."""

    @classmethod
    def of(cls, error: BaseException) -> Raised:
        kind, args = type(error), list(error.args)
        if isinstance(error, OSError) and error.filename is not None:
            args.append(error.filename)
        classes = [_name_of(each) for each in kind.__mro__ if issubclass(each, BaseException)]
        attributes = vars(error) | {
            name: getattr(error, name) for name in _slots(kind) if hasattr(error, name)
        }
        return cls(
            getattr(kind, "_stands_for", classes),
            str(error),
            args if _encodable(args) else [str(error)],
            {name: value for name, value in attributes.items() if _encodable(value)},
        )

    def to_data(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)

    def rebuild(self) -> BaseException:
        """The error, of its own class if that is loaded, else of a same-named subclass of the nearest loaded base."""
        loaded = _loaded_classes()
        known = [loaded[name] for name in self.classes if name in loaded]
        if known and _name_of(known[0]) == self.classes[0]:
            with suppress(Exception):
                error = self._instance(known[0])
                if str(error) == self.message:
                    return error
        members = {"__str__": lambda error: self.message, "_stands_for": self.classes}
        for base in known:
            with suppress(Exception):
                return self._instance(type(self.name, (base,), members))
        return Exception(self.message)

    def _instance(self, kind: type[BaseException]) -> BaseException:
        builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        error: BaseException = builtin.__new__(kind, *self.args)  # type: ignore[call-overload, unused-ignore]
        builtin.__init__(error, *self.args)  # type: ignore[misc]
        vars(error).update(self.attributes)
        for name in _slots(kind) & self.attributes.keys():
            object.__setattr__(error, name, vars(error).pop(name))
        return error

    @property
    def name(self) -> str:
        return self.classes[0].replace(":", ".").rpartition(".")[2] if self.classes else "Exception"

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.message else self.name


def _loaded_classes() -> dict[str, type[BaseException]]:
    """All but the classes that `rebuild` made, and Ctrl-C, which only the user may cause."""
    found: dict[str, type[BaseException]] = {}
    classes = [BaseException]
    for kind in classes:
        if kind.__module__ != __name__ and not issubclass(kind, KeyboardInterrupt):
            found[_name_of(kind)] = kind
            classes += type.__subclasses__(kind)
    return found


def _slots(kind: type) -> set[str]:
    """The attributes that `vars` lacks, such as the fields of an attrs class."""
    members = (item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return {name for name, member in members if isinstance(member, MemberDescriptorType)}


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _encodable(value: Any) -> bool:
    try:
        encode(value)
    except CodecError:
        return False
    return True
