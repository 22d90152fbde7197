"""A Python function as a node. To the workflow it is a script, whose file is written only when it is needed."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import re
import textwrap
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import attrs

from gap_authoring.function_source import SourceCopy, Uncopyable
from gap_core.extensions import Setup
from gap_core.tools import Tool

MARK = "# Written by gap.builder, which replaces this file unless this line is gone."


def script_path(*names: str) -> str:
    """Where the script of a node goes. The ending keeps it from hiding a library from the other scripts."""
    return f"scripts/{'/'.join(map(_file_name, names))}_node.py"


def _file_name(name: str) -> str:
    """No two names give the same, even on a disk that ignores case."""
    plain = re.sub(r"[^a-z0-9_]", "_", name.lower())[:80]
    return name if plain == name else f"{plain}_{zlib.crc32(ascii(name).encode()):08x}"


@attrs.frozen
class FunctionScript:
    function: Callable[..., Any]

    @property
    def _takes_context(self) -> bool:
        return next(iter(inspect.signature(self.function).parameters), None) == "ctx"

    def module(self) -> SimpleNamespace:
        """What a run calls: the function itself, with the variables that it sees."""
        function = self.function
        if self._takes_context:
            return SimpleNamespace(run=function)
        run: Any = functools.wraps(function)(lambda ctx, /, **inputs: function(**inputs))
        signature = inspect.signature(function)
        context = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_ONLY)
        run.__signature__ = signature.replace(parameters=[context, *signature.parameters.values()])
        return SimpleNamespace(run=run)

    def text(self) -> str:
        """The script that does the same. It raises `Uncopyable`."""
        source = SourceCopy()
        name, parameters = source.add_function(self.function)
        if not self._takes_context:
            # Another name, so that a function which is itself called `run` is not replaced by its caller.
            alias = f"_{name} = {name}\n\n\n" * (name == "run" or name in _names(parameters))
            entry = alias + _run_calling(f"_{name}" if alias else name, parameters, _returns(source.text))
        else:
            entry = f"run = {name}" * (name != "run")
        if name != "run" and source.defines("run"):
            raise Uncopyable("it reads something called run, which is the name of a script's entry")
        return "\n\n\n".join(filter(None, [f"{MARK}\n{source.text}", entry])) + "\n"

    def text_for_trace(self) -> str:
        """A function that cannot be copied is there to be read, and says why it cannot be run."""
        try:
            return self.text()
        except Uncopyable as reason:
            message = f"This node was a Python function that could not be copied: {reason}"
            return f"raise ImportError({message!r})\n\n\n{_as_written(self.function)}"


def _as_written(function: Callable[..., Any]) -> str:
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        return ""
    try:
        compile(source, "<function>", "exec")
    except SyntaxError:  # It is a part of a line, or needs the function around it.
        return f"SOURCE = {source!r}\n"
    return source


def _names(parameters: ast.arguments) -> list[str]:
    return [each.arg for each in (*parameters.args, *parameters.kwonlyargs)]


def _returns(source: str) -> str:
    hint = getattr(ast.parse(source).body[-1], "returns", None)
    return f" -> {ast.unparse(hint)}" if hint else ""


def _run_calling(name: str, parameters: ast.arguments, returns: str) -> str:
    passed = [f"{each}={each}" for each in _names(parameters)]
    passed += [f"**{parameters.kwarg.arg}"] if parameters.kwarg else []
    declared = copy.deepcopy(parameters)
    declared.args.insert(0, ast.arg("ctx"))
    return f"def run({ast.unparse(declared)}){returns}:\n    return {name}({', '.join(passed)})"


def attach(setup: Setup, scripts: dict[str, FunctionScript], tools: list[Tool]) -> None:
    """Give an executor the functions of its builder."""
    modules = {path: script.module() for path, script in scripts.items()}
    own = setup.workflow  # A workflow that it uses may have a script of the same name.
    setup.script_finders.insert(
        0, lambda path, graph: modules.get(path) if own.owner_of(graph) is own else None
    )
    setup.script_texts.update({path: script.text_for_trace for path, script in scripts.items()})
    for tool in tools:
        installed = setup.tools.find(tool.name)
        if installed is None or installed.function != tool.function:
            setup.tools.add([tool], "the builder")
