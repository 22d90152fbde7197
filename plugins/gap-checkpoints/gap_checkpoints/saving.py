"""Writing a builder's checkpoints as the Python file that a workflow's folder holds."""

from __future__ import annotations

import ast
import inspect
import json
import linecache
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from gap_core.errors import BadInput
from gap_core.findings import listing

_MARK = "# Written by gap.builder, which replaces this file unless this line is gone. It holds: "
_JSON_STRING = r'"(?:[^"\\]|\\.)*"'


class _Unwritable(Exception):
    pass


def file_text(declared: Sequence[Mapping[str, Any]], existing: Sequence[Path]) -> str:
    """The file for one subgraph. It refuses if writing it would lose what one of `existing` holds."""
    names = [fields["name"] for fields in declared]
    for file in filter(Path.is_file, existing):
        first_line = file.read_text(encoding="utf-8-sig", errors="replace").partition("\n")[0]
        held = set(re.findall(_JSON_STRING, first_line))
        if not first_line.startswith(_MARK) or not held <= set(map(json.dumps, names)):
            raise BadInput(
                f"{file} holds checkpoints that the builder does not. Add {listing(names)} there, or delete it."
            )
    makers, entries = [], []
    for index, fields in enumerate(declared):
        arguments = []
        for key, value in fields.items():
            try:
                if callable(value):
                    makers.append(_maker(f"_{key}_{index}", value, ()))
                arguments.append(
                    f"{key}=_{key}_{index}()" if callable(value) else f"{key}={_literal(key, value)}"
                )
            except _Unwritable as reason:
                raise BadInput(
                    f"The checkpoint {fields['name']!r} cannot be saved: {reason}. Write it in "
                    f"checkpoints/{fields['subgraph']}.py, or leave it out with save(..., checkpoints=False)."
                ) from None
        entries.append(f"    Checkpoint({', '.join(arguments)}),\n")
    head = f"{_MARK}{json.dumps(names)}\nfrom gap.runtime.verify import Checkpoint"
    return "\n\n\n".join([head, *makers, f"CHECKPOINTS = [\n{''.join(entries)}]\n"])


def _maker(name: str, function: Any, enclosing: tuple[FunctionType, ...]) -> str:
    """A function that returns a copy of `function`, with the values that it reads as they are now."""
    if not isinstance(function, FunctionType) or function in enclosing:
        raise _Unwritable(f"{function!r:.60} is not a plain function, or calls itself")
    definition = _definition(function)
    mentioned = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
    used = sorted(mentioned & set(_names_in(function.__code__)) & function.__globals__.keys())
    values = {each: function.__globals__[each] for each in used} | dict(
        inspect.getclosurevars(function).nonlocals
    )
    lines = []
    for variable, value in values.items():
        if isinstance(value, ModuleType):
            lines.append(f"import {value.__name__}" + f" as {variable}" * (variable != value.__name__))
        elif _is_importable(value):
            lines.append(f"from {value.__module__} import {value.__name__} as {variable}")
        elif callable(value):
            lines += [_maker(f"_{variable}", value, (*enclosing, function)), f"{variable} = _{variable}()"]
        else:
            lines.append(f"{variable} = {_literal(variable, value)}")
    if isinstance(definition, ast.Lambda):
        lines.append(f"return {ast.unparse(definition)}")
    else:
        lines.append(f"{ast.unparse(definition)}\nreturn {definition.name}")
    # Through the parser, as indenting text would change a string of several lines.
    maker: Any = ast.parse(f"def {name}(): pass").body[0]
    maker.body = ast.parse("\n".join(lines)).body
    return ast.unparse(maker)


def _is_importable(value: Any) -> bool:
    """Whether it is a library's class or compiled function, such as `math.hypot`."""
    module = getattr(value, "__module__", "__main__")
    named = getattr(sys.modules.get(module), getattr(value, "__name__", ""), None)
    return named is value and module != "__main__" and not isinstance(value, FunctionType)


def _definition(function: FunctionType) -> ast.Lambda | ast.FunctionDef:
    """Its syntax tree, less the annotations, and with its defaults as literals."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    tree = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and (node.lineno, getattr(node, "name", "<lambda>")) == (code.co_firstlineno, code.co_name)
        and (isinstance(node, ast.FunctionDef) or {*code.co_names, *code.co_varnames} <= _words(node))
    ]
    if len(found) != 1:
        raise _Unwritable("its lambda shares a line with another" if found else "its source cannot be found")
    definition, defaults = found[0], function.__kwdefaults__ or {}
    arguments = definition.args
    arguments.defaults = [_expression("a default", value) for value in function.__defaults__ or ()]
    arguments.kw_defaults = [
        _expression(each.arg, defaults[each.arg]) if each.arg in defaults else None
        for each in arguments.kwonlyargs
    ]
    for node in ast.walk(definition):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return definition


def _words(definition: ast.AST) -> set[str]:
    return set(re.findall(r"\w+", ast.unparse(definition)))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _literal(name: str, value: Any) -> str:
    with suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(value)) == value:
            return repr(value)
    raise _Unwritable(f"{name} is a {type(value).__name__}, which has no literal")


def _expression(name: str, value: Any) -> ast.expr:
    return ast.parse(_literal(name, value), mode="eval").body
