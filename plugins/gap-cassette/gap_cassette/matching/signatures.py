"""Reading tools' signatures from their source, as text.

A replay may not import a pack, whose libraries may be absent, or slow, or reach for hardware.
"""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import re
import reprlib
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from gap_cassette.records import KWARGS, RETURN, UNKNOWN, Declaration, Interface

_UNREADABLE = (OSError, SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def file_of(module: str) -> Path | None:
    """Where a module is. Given the dotted name, `find_spec` would import the packages above it."""
    top, *parts = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # It is loaded and has no spec, like a script's `__main__`.
        return None
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.origin else None


class Sources:
    """Python files, each parsed once. A name is followed through `from` imports into the pack's other files."""

    def __init__(self) -> None:
        self._files: dict[Path, dict[str, Any]] = {}

    def tools_in(self, file: Path, prefix: str | None = None) -> dict[str, Interface]:
        """Given the pack's prefix, a function under a decorator of the pack's own counts as `prefix.function`."""
        marked, decorated = {}, {}
        for name in self._globals(file):
            with suppress(*_UNREADABLE):
                home, function = self._definition(file, name)
                if isinstance(function, _Function) and function.decorator_list:
                    if names := self._tool_names(home, function):
                        marked[self._value(home, names[0])] = self._interface(home, function)
                    elif prefix:
                        decorated[f"{prefix}.{name}"] = self._interface(home, function)
        return decorated | marked

    def _globals(self, file: Path) -> dict[str, Any]:
        if file not in self._files:
            self._files[file] = {}
            with suppress(*_UNREADABLE):
                for statement in ast.parse(file.read_bytes()).body:
                    self._files[file].update(_bindings(statement, file))
        return self._files[file]

    def _definition(self, file: Path, name: str) -> tuple[Path, Any]:
        """The file that defines a name, and its syntax tree, which is None if it cannot be found."""
        bound = self._globals(file).get(name)
        return self._definition(*bound) if isinstance(bound, tuple) else (file, bound)

    def _tool_names(self, file: Path, function: _Function) -> list[ast.expr]:
        for mark in function.decorator_list:
            if isinstance(mark, ast.Call):
                called = _hint(mark.func)
                imported = self._globals(file).get(called)
                if (imported[1] if isinstance(imported, tuple) else called) == "tool":
                    return [*mark.args, *(each.value for each in mark.keywords if each.arg == "name")]
        return []

    def _value(self, file: Path, node: Any) -> Any:
        match node:
            case ast.Name(name):
                return self._value(*self._definition(file, name))
            case ast.JoinedStr(parts):
                return "".join(self._value(file, part) for part in parts)
            case ast.FormattedValue(inner, -1, None):
                return str(self._value(file, inner))
        return ast.literal_eval(node)

    def _interface(self, file: Path, function: _Function) -> Interface:
        declared = function.args
        positional = [*declared.posonlyargs, *declared.args]
        defaults = [None] * (len(positional) - len(declared.defaults)) + [
            *declared.defaults,
            *declared.kw_defaults,
        ]
        interface = {
            each.arg: self._declaration(file, each.annotation, default)
            for each, default in zip(positional + declared.kwonlyargs, defaults, strict=True)
            if each.arg != "ctx"
        }
        if declared.kwarg:
            interface[KWARGS] = Declaration()
        return interface | {RETURN: self._declaration(file, function.returns, None)}

    def _declaration(self, file: Path, annotation: ast.expr | None, default: ast.expr | None) -> Declaration:
        try:
            shown = reprlib.repr(self._value(file, default)) if default else None
        except _UNREADABLE:
            shown = UNKNOWN
        hint, digests = _hint(annotation), dict[str, str]()
        self._add_digests(file, hint, digests)
        return Declaration(hint, digests, shown)

    def _add_digests(self, file: Path, hint: str, digests: dict[str, str]) -> None:
        """Note each of the pack's classes and aliases that a hint names, and those that they name."""
        for name in re.findall(r"\w+", re.sub(r"Literal\[.*?\]", "", hint)):
            home, definition = self._definition(file, name)
            if name in digests or not isinstance(definition, ast.ClassDef | ast.expr):
                continue
            text = _outline(definition) if isinstance(definition, ast.ClassDef) else _hint(definition)
            digests[name] = hashlib.sha256(text.encode()).hexdigest()[:16]
            self._add_digests(home, re.sub(r"\w+:", "", text), digests)


def _bindings(statement: ast.stmt, file: Path) -> dict[str, Any]:
    """Each name's tree, or the file and name that it is imported from, or None if only running could tell."""
    match statement:
        case ast.ImportFrom(module, aliases, level):
            home = _neighbour(file, module or "", level)
            return {alias.asname or alias.name: (home, alias.name) for alias in aliases}
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return {name: statement}
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            return {name: value}
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            return dict(zip(map(ast.unparse, targets), values, strict=False))
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id: None for node in names if isinstance(node.ctx, ast.Store)}


def _neighbour(file: Path, module: str, level: int) -> Path:
    """Where a module would be that is named relatively, through the pack's own package, or as a script nearby."""
    parts = module.split(".")
    if level:
        root = file.parents[level - 1]
    else:
        root = next((each.parent for each in file.parents if each.name == parts[0]), file.parent)
    place = root.joinpath(*parts)
    return place / "__init__.py" if place.is_dir() else place.with_suffix(".py")


def _outline(record: ast.ClassDef) -> str:
    """A class's bases and fields, without its methods, docstrings and defaults."""
    fields = (each for each in record.body if isinstance(each, ast.AnnAssign))
    lines = sorted(f"{ast.unparse(each.target)}: {_hint(each.annotation)}" for each in fields)
    return "\n".join([record.name, *map(_hint, record.bases), *map(ast.unparse, record.keywords), *lines])


def _hint(node: ast.expr | None) -> str:
    """A type hint as text, in one spelling: `typing.Optional["Box"]` is `Box | None`."""
    match node:
        case None:
            return "Any"
        case ast.Constant(str(text)):
            with suppress(SyntaxError):
                return _hint(ast.parse(text, mode="eval").body)
        case ast.Name(name) | ast.Attribute(_, name):
            return name.lower() if name in ("List", "Dict", "Tuple", "Set") else name
        case ast.BinOp(left, ast.BitOr(), right):
            return f"{_hint(left)} | {_hint(right)}"
        case ast.Subscript(outside, inside):
            generic, items = _hint(outside), inside.elts if isinstance(inside, ast.Tuple) else [inside]
            parts = [ast.unparse(each) if generic == "Literal" else _hint(each) for each in items]
            members = {"Annotated": parts[:1], "Optional": [*parts, "None"], "Union": parts}
            return " | ".join(members[generic]) if generic in members else f"{generic}[{', '.join(parts)}]"
    return ast.unparse(node)
