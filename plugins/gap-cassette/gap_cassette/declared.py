"""The signatures that a pack's source declares, read without running any of it.

A replay may not import a pack, whose libraries are absent, or slow, or reach for hardware. A type or a default
that only running it could tell is `Unknown`.
"""

from __future__ import annotations

import ast
import builtins
import functools
import importlib.util
import inspect
import pkgutil
import re
import types
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from inspect import Parameter
from pathlib import Path
from typing import Any

from gap_core.signature import Signature, signature_of
from gap_core.tools import tool

_IMPORTED = {"collections", "gap", "gap_core", "math", "numpy", "typing", "typing_extensions"}
"""The packages that are imported for the sake of a hint."""
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Unknown:
    def __repr__(self) -> str:
        return "<unknown>"


def file_of(module: str) -> Path | None:
    """Where a module is. Asked for the whole name, `find_spec` would import the packages above it."""
    top, *parts = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # It is loaded and has no spec, as a script's `__main__` has none.
        return None
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.origin else None


def declared_in(file: Path, prefix: str | None = None) -> dict[str, Signature]:
    """The tools of a file, with those that it imports from its neighbours. One that cannot be read has none.

    Given the pack's prefix, a function under a decorator of the pack's own counts as `prefix.function`.
    """
    read: Callable[[Path], _Module] = functools.cache(lambda path: _Module(path, read))
    marked, decorated = {}, {}
    with suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        for name in read(file).bindings:
            with suppress(Exception):
                owner, function = read(file).definition(name)
                if isinstance(function, _Function) and function.decorator_list:
                    if tool_name := owner.tool_name(function):
                        marked[tool_name] = owner.signature(function)
                    elif prefix:
                        decorated[f"{prefix}.{name}"] = owner.signature(function)
    return decorated | marked


class _Module:
    """Each method raises some `Exception` where the source does not tell."""

    def __init__(self, file: Path, read: Callable[[Path], _Module]) -> None:
        self._file, self._read = file, read
        self._records_begun: set[ast.ClassDef] = set()
        self.bindings: dict[str, Any] = {}
        """Each global name's statement or expression; if imported, `module[:name]`; None if it varies."""
        for statement in ast.parse(file.read_bytes()).body:
            for name, bound in _bindings(statement):
                self.bindings[name] = bound if self.bindings.get(name, bound) == bound else None

    def definition(self, name: str) -> tuple[_Module, Any]:
        """What a name is bound to, and in which file of the pack."""
        bound = self.bindings[name]
        if not isinstance(bound, str) or re.split("[.:]", bound)[0] in _IMPORTED:
            return self, bound
        module, member = bound.split(":")
        return self._read(self._neighbour(module)).definition(member)

    def _neighbour(self, module: str) -> Path:
        """The file of a module that is named relatively, through our own package, or as scripts name each other."""
        name = module.lstrip(".")
        level, parts = len(module) - len(name), name.split(".")
        if level:
            root = self._file.parents[level - 1]
        else:
            root = next(
                (each.parent for each in self._file.parents if each.name == parts[0]), self._file.parent
            )
        place = root.joinpath(*parts)
        return place / "__init__.py" if place.is_dir() else place.with_suffix(".py")

    def tool_name(self, function: _Function) -> str | None:
        for mark in function.decorator_list:
            with suppress(Exception):
                if isinstance(mark, ast.Call) and self._value(mark.func) is tool:
                    names = [*mark.args, *(each.value for each in mark.keywords if each.arg == "name")]
                    return str(self._value(names[0]))
        return None

    def signature(self, function: _Function) -> Signature:
        """Through a likeness of the function, so that it is read as the real one would be."""

        def likeness() -> None: ...

        declared = function.args
        positional = [*declared.posonlyargs, *declared.args]
        required = [None] * (len(positional) - len(declared.defaults))
        defaults = [*required, *declared.defaults, *declared.kw_defaults]
        parameters, hints = [], {"return": function.returns}
        for each, default in zip(positional + declared.kwonlyargs, defaults, strict=True):
            if each.arg != "ctx":
                parameters.append(Parameter(each.arg, Parameter.KEYWORD_ONLY, default=self._default(default)))
                hints[each.arg] = each.annotation
        if declared.kwarg:
            parameters.append(Parameter(declared.kwarg.arg, Parameter.VAR_KEYWORD))
        likeness.__annotations__ = {name: self._hint_or_unknown(node) for name, node in hints.items() if node}
        vars(likeness)["__signature__"] = inspect.Signature(parameters)
        return signature_of(likeness)

    def _default(self, node: ast.expr | None) -> Any:
        try:
            return self._value(node) if node else Parameter.empty
        except Exception:
            return Unknown()

    def _hint_or_unknown(self, node: ast.expr) -> Any:
        try:
            return self._hint(node)
        except Exception:
            return Unknown

    def _hint(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(text)):
                return self._hint(ast.parse(text, mode="eval").body)
            case ast.Subscript(outside, inside):
                generic = self._value(outside)
                if generic is typing.Annotated and isinstance(inside, ast.Tuple):
                    return self._hint(inside.elts[0])
                return generic[self._value(inside) if generic is typing.Literal else self._hint(inside)]
            case ast.Tuple(items):
                return tuple(map(self._hint, items))
            case ast.BinOp(left, ast.BitOr(), right):
                return self._hint(left) | self._hint(right)
        if isinstance(hint := self._value(node), str):  # `typing` would run it.
            raise LookupError
        return hint

    def _value(self, node: Any) -> Any:
        match node:
            case ast.Name(name) if name in self.bindings:
                owner, bound = self.definition(name)
                return owner._value(bound)
            case ast.Name(name) if not name.startswith("_"):
                return getattr(builtins, name)
            case str(imported):
                return pkgutil.resolve_name(imported)
            case ast.Attribute(owner_node, name):
                return getattr(self._value(owner_node), name)
            case ast.JoinedStr(parts):
                return "".join(map(self._value, parts))
            case ast.FormattedValue(inner, -1, None):
                return str(self._value(inner))
            case ast.Subscript() | ast.BinOp(op=ast.BitOr()):
                return self._hint(node)
            case ast.ClassDef(name, bases=[]):
                return type(name, (), {})
            case ast.ClassDef():
                return self._record(node)
        return ast.literal_eval(node)

    def _record(self, node: ast.ClassDef) -> Any:
        """A TypedDict. One that holds itself is not known from that field on."""
        bases = tuple(map(self._value, node.bases))
        typed_dict = all(base.__name__ == "TypedDict" or hasattr(base, "__required_keys__") for base in bases)
        if not typed_dict or node in self._records_begun:
            raise LookupError
        self._records_begun.add(node)
        fields = {
            ast.unparse(each.target): self._hint_or_unknown(each.annotation)
            for each in node.body
            if isinstance(each, ast.AnnAssign)
        }
        self._records_begun.remove(node)
        options = {str(each.arg): ast.literal_eval(each.value) for each in node.keywords}
        return types.new_class(node.name, bases, options, lambda body: body.update(__annotations__=fields))


def _bindings(statement: ast.AST) -> Iterator[tuple[str, Any]]:
    match statement:
        case ast.Import(aliases):
            for alias in aliases:
                top = alias.name.partition(".")[0]
                yield alias.asname or top, alias.name if alias.asname else top
        case ast.ImportFrom(module, aliases, level):
            for alias in aliases:
                yield alias.asname or alias.name, "." * level + f"{module or ''}:{alias.name}"
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            yield name, statement
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            yield name, value
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            yield from zip(map(ast.unparse, targets), values, strict=False)
        case ast.Name(name, ast.Store()):
            yield name, None
        case _:
            for child in ast.iter_child_nodes(statement):
                yield from ((name, None) for name, _ in _bindings(child))
