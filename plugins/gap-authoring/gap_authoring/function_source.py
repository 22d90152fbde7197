"""Copying a live function as source code, with all that it reads, so that it can stand in a file of its own."""

from __future__ import annotations

import ast
import builtins
import copy
import dis
import inspect
import linecache
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from gap_core.errors import PipelineError
from gap_core.values.secrets import Secrets

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_WITH_OPERAND = {*dis.hasconst, *dis.hasname, *dis.hascompare}


class Uncopyable(PipelineError):
    """Its message is a clause that says why."""


class SourceCopy:
    """The statements of one namespace. Values are written as they are now."""

    def __init__(self, enclosing: tuple[object, ...] = ()) -> None:
        self._enclosing = enclosing
        self._values: dict[str, object] = {}
        self._imports: list[str] = []
        self._statements: list[str] = []

    @property
    def text(self) -> str:
        imports = "\n".join(sorted(set(self._imports), key=lambda line: (line.startswith("from"), line)))
        return "\n\n\n".join(filter(None, [imports, *self._statements]))

    def defines(self, name: str) -> bool:
        return name in self._values

    def add_function(self, function: Any) -> tuple[str, ast.arguments]:
        """Copy a function and what it reads. Returns the name that it has here, and its parameters."""
        if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
            raise Uncopyable(
                f"{getattr(function, '__name__', type(function).__name__)} is not a plain function"
            )
        definition, written = _definition(function)
        name = getattr(definition, "name", "function")
        variables = {**function.__globals__, **_closure(function)}
        self._values[name] = function
        self._copy_hints(definition, variables)
        if isinstance(definition, ast.Lambda):
            written = f"{name} = {ast.unparse(definition)}"
        else:
            written = _with_comments(definition, written)
        self._add_definition(written, variables)
        return name, definition.args

    def _copy_hints(self, definition: _Function, variables: Mapping[str, Any]) -> None:
        """A type hint that cannot be copied is left out, as the function runs the same without it."""
        for node in ast.walk(definition):
            field = "annotation" if isinstance(node, ast.arg) else "returns"
            if (hint := getattr(node, field, None)) is None:
                continue
            before = dict(self._values), self._imports[:], self._statements[:]
            try:
                for name in _names_read(ast.unparse(hint)):
                    if name in variables:
                        self._bind(name, variables[name])
                    elif not hasattr(builtins, name):
                        raise Uncopyable(name)
            except Uncopyable:
                self._values, self._imports, self._statements = before
                setattr(node, field, None)

    def _add_definition(self, source: str, variables: Mapping[str, Any]) -> None:
        for name in _names_read(source):
            if name in variables and not name.startswith("__"):
                self._bind(name, variables[name])
                if variables[name] is sys.modules.get(name):
                    self._imports += [f"import {each}" for each in _submodules_in(source, name)]
        self._statements.append(source)

    def _bind(self, name: str, value: Any) -> None:
        if name in self._values:
            if self._values[name] is not value:
                raise Uncopyable(f"{name} has two meanings in it")
            return
        self._values[name] = value
        if line := _import_of(name, value, self._functions[-1].__module__):
            self._imports.append(line)
        elif isinstance(value, type):
            self._add_class(name, value)
        elif not callable(value):
            self._statements.append(f"{name} = {_literal(name, value)}")
        elif self._shares_its_names(name, value):
            self.add_function(value)
        else:
            self._statements += [_maker(f"_{name}", value, self._functions), f"{name} = _{name}()"]

    @property
    def _functions(self) -> tuple[Any, ...]:
        """Those that are being copied, and led here."""
        return (*self._enclosing, next(iter(self._values.values())))

    def _shares_its_names(self, name: str, helper: Any) -> bool:
        """Whether each name means the same to a helper as to the function that is being copied."""
        first = self._functions[-1]
        return (
            isinstance(helper, FunctionType)
            and (helper.__name__, helper.__closure__, first.__closure__) == (name, None, None)
            and helper.__globals__ is first.__globals__
        )

    def _add_class(self, name: str, kind: type) -> None:
        try:
            source = textwrap.dedent(inspect.getsource(kind)).rstrip()
            ast.parse(source)
        except (OSError, TypeError, SyntaxError):
            raise Uncopyable(f"the source of the class {name} cannot be found") from None
        if kind.__qualname__ != name:
            raise Uncopyable(f"the class {name} is not defined by that name at the top of its file")
        self._add_definition(source, vars(sys.modules[kind.__module__]))


def argument(name: str, value: Any) -> tuple[list[str], str]:
    """A function or a plain value as source: the statements that must come first, and an expression."""
    return ([_maker(f"_{name}", value)], f"_{name}()") if callable(value) else ([], _literal(name, value))


def _maker(name: str, function: Any, enclosing: tuple[object, ...] = ()) -> str:
    """A function `name` that returns a copy of `function`, whose variables clash with no others in the file."""
    if any(function is each for each in enclosing):
        raise Uncopyable(f"{function.__name__} calls itself through another function")
    source = SourceCopy(enclosing)
    copied, _ = source.add_function(function)
    # Through the parser, as indenting text would change a string of several lines.
    definition: Any = ast.parse(f"def {name}(): pass").body[0]
    definition.body = ast.parse(f"{source.text}\nreturn {copied}").body
    return ast.unparse(definition)


def _literal(name: str, value: Any) -> str:
    with suppress(ValueError, SyntaxError):
        if ast.literal_eval(text := repr(value)) == value:
            if Secrets({name: value}).redact({name: value}) != {name: value}:
                raise Uncopyable(f"{name} holds a credential, which it should read from os.environ")
            return text
    raise Uncopyable(f"{name} is a {type(value).__name__}, which has no literal")


def _import_of(name: str, value: Any, home: str) -> str | None:
    """The statement that imports a value, unless it is to be copied. `home` is the module that reads it."""
    if isinstance(value, ModuleType):
        return f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
    module, own = str(getattr(value, "__module__", "")), str(getattr(value, "__name__", name))
    if module in ("__main__", home) or getattr(sys.modules.get(module), own, None) is not value:
        return None
    if isinstance(value, FunctionType) and not _is_installed(module):
        return None
    return f"from {module} import {own}" + f" as {name}" * (name != own)


def _is_installed(module: str) -> bool:
    top, folders = module.partition(".")[0], Path(getattr(sys.modules[module], "__file__", None) or "").parts
    return top in (*sys.stdlib_module_names, "gap_core") or bool(
        {"site-packages", "dist-packages"} & {*folders}
    )


def _submodules_in(source: str, name: str) -> Iterator[str]:
    """Those that it reaches through a package's name. `import PIL` does not give `PIL.Image`."""
    for dotted in re.findall(rf"\b{name}(?:\.\w+)+", source):
        while dotted not in sys.modules and "." in dotted:
            dotted = dotted.rpartition(".")[0]
        if dotted != name:
            yield dotted


def _closure(function: FunctionType) -> dict[str, Any]:
    try:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        return {name: cell.cell_contents for name, cell in cells}
    except ValueError:
        raise Uncopyable("it reads a variable that has no value yet") from None


def _definition(function: FunctionType) -> tuple[_Function, str]:
    """Its syntax tree, without decorators and with its defaults as literals, and its text as written."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    nodes, compiled = _parsed("".join(lines))
    found = [node for node in nodes if _is_source_of(node, code)]
    if len(found) != 1:
        raise Uncopyable("its lambda shares a line with another" if found else "its source cannot be found")
    now = [
        each
        for each in compiled
        if (each.co_firstlineno, each.co_name) == (code.co_firstlineno, code.co_name)
    ]
    if not any(_operands(each) <= _operands(code) for each in now):
        raise Uncopyable("its file has been edited since it was imported")
    definition, defaults = copy.deepcopy(found[0]), function.__kwdefaults__ or {}
    if any(isinstance(node, ast.Global) for node in ast.walk(definition)) or any(
        isinstance(node, ast.Nonlocal) and {*node.names} & {*code.co_freevars}
        for node in ast.walk(definition)
    ):
        raise Uncopyable("it assigns to a variable outside itself")
    arguments = definition.args
    names = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    arguments.defaults = [_expression(name, value) for name, value in positional][::-1]
    arguments.kw_defaults = [
        _expression(each.arg, defaults[each.arg]) if each.arg in defaults else None
        for each in arguments.kwonlyargs
    ]
    if not isinstance(definition, ast.Lambda):
        definition.decorator_list = []  # They returned the function itself, or it would not be this code.
    return definition, textwrap.dedent("".join(lines[definition.lineno - 1 : definition.end_lineno])).rstrip()


@lru_cache(maxsize=16)
def _parsed(source: str) -> tuple[list[_Function], list[CodeType]]:
    """The functions of a file or a notebook's cell, as trees and compiled."""
    try:
        tree = ast.parse(source)
        code = compile(tree, "<file>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return [], []
    return [node for node in ast.walk(tree) if isinstance(node, _Function)], list(_nested(code))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _nested(inner)


def _operands(code: CodeType) -> set[object]:
    """Its names, constants and operators. The bytecode itself depends on who compiled it, as pytest does."""
    found: set[object] = set()
    for step in (step for each in _nested(code) for step in dis.get_instructions(each)):
        if step.opname.startswith(("BINARY_", "INPLACE_")):
            found.add((step.opname, step.argrepr))
        elif step.opcode in _WITH_OPERAND and not isinstance(step.argval, CodeType | slice):
            found.add(step.argval)
    return found


def _is_source_of(node: _Function, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first = min(each.lineno for each in (node, *node.decorator_list))
        return (first, node.name) == (code.co_firstlineno, code.co_name)
    return (node.lineno, "<lambda>") == (code.co_firstlineno, code.co_name) and {
        *code.co_names,
        *code.co_varnames,
    } <= set(re.findall(r"\w+", ast.unparse(node)))


def _with_comments(definition: _Function, written: str) -> str:
    """The text of a definition that may have a new first line, with as much as holds of what was written."""
    plain, lines = ast.unparse(definition), written.split("\n")
    heading = plain.partition("\n")[0]
    for text in (written, *("\n".join([heading, *lines[start:]]) for start in range(1, min(len(lines), 30)))):
        with suppress(SyntaxError):
            if [*map(ast.dump, ast.parse(text).body)] == [ast.dump(definition)]:
                return text
    return plain


def _names_read(source: str) -> list[str]:
    """The variables that some statements take from outside."""
    codes = _nested(compile(source, "<copy>", "exec", dont_inherit=True))
    steps = (step for code in codes for step in dis.get_instructions(code))
    return list(dict.fromkeys(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")))


def _expression(name: str, value: Any) -> ast.expr:
    return ast.parse(_literal(name, value), mode="eval").body
