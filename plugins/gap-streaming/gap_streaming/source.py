"""A digest of a producer's code. A replay does not run a producer, so this is how it notices a change."""

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from gap_core.extensions import Setup
from gap_core.model import Graph, Node


def source_digest(node: Node, graph: Graph, setup: Setup) -> str | None:
    """Comments, docstrings and layout do not count. An external tool has none, as it is outside the workflow."""
    if node.type != "script":
        return tool_digest(node.fields["tool"], setup)
    module = setup.script(node.fields["script"], graph)
    if not hasattr(module, "__file__"):  # It is a builder's function.
        return _digest([list(_words(ast.parse(setup.script_texts[node.fields["script"]]())))])
    script = Path(module.__file__)
    return _digest([list(_words(tree)) for tree in _with_helpers(script, setup.scripts_of(graph).folder)])


def tool_digest(name: str, setup: Setup) -> str | None:
    """Of a local tool's function, with the functions and the numbers in capitals that it names in its file."""
    tool = setup.tools.find(name)
    if tool is None or tool.external:
        return None
    functions, parts = [inspect.unwrap(tool.function)], []
    for function in functions:  # It grows as it is read.
        code, names = getattr(function, "__code__", None), getattr(function, "__globals__", {})
        try:
            parts.append(list(_words(ast.parse(textwrap.dedent(inspect.getsource(function))))))
        except (OSError, TypeError, SyntaxError):  # It was typed at a prompt, or is a part of a line.
            parts.append(list(_compiled(code)))
        for word in (word for each in _nested(code) for word in each.co_names if word in names):
            value = names[word]
            if inspect.isfunction(value) and value.__globals__ is names and value not in functions:
                functions.append(value)
            elif word.isupper() and _is_of(value, int, float):
                # Numbers only: a string may name a file or a device, which differs between machines.
                parts.append([word, value])
    return _digest(parts)


def _digest(parts: list[list[object]]) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _is_of(value: object, *kinds: type) -> bool:
    """Or a tuple of them. A list or a dict may well be state, which the run changes."""
    return all(_is_of(each, *kinds) for each in value) if type(value) is tuple else isinstance(value, kinds)


def _nested(code: object) -> Iterator[CodeType]:
    if isinstance(code, CodeType):
        yield code
        for constant in code.co_consts:
            yield from _nested(constant)


def _compiled(code: CodeType | None) -> Iterator[object]:
    for each in _nested(code):
        yield (
            each.co_code,
            each.co_names,
            [value for value in each.co_consts if _is_of(value, str, int, float)],
        )


def _with_helpers(script: Path, root: Path) -> Iterator[ast.Module]:
    """A script, and the files beside and above it that it imports, and so on."""
    files = [script]
    for file in files:  # It grows as it is read.
        try:
            yield (tree := ast.parse(file.read_bytes()))
        except SyntaxError:  # Importing it would fail, so it is not what was imported.
            continue
        folders = [file.parent, *(folder for folder in file.parents if folder.is_relative_to(root))]
        paths = (folder.joinpath(*name.split(".")) for name in _imported(tree) for folder in folders)
        candidates = (each for path in paths for each in (Path(f"{path}.py"), path / "__init__.py"))
        files += [each for each in dict.fromkeys(candidates) if each.is_file() and each not in files]


def _imported(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""
            yield from (f"{node.module or ''}.{alias.name}" for alias in node.names)


def _words(node: ast.AST) -> Iterator[object]:
    """As `ast.dump` would give, but without the empty fields, which differ between Python's versions."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    yield type(node).__name__
    for name, value in ast.iter_fields(node):
        for item in value if isinstance(value, list) else [value]:
            words = list(_words(item)) if isinstance(item, ast.AST) else [] if item is None else [item]
            yield from [name, words] if words else ()
