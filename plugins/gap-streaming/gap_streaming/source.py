"""A digest of a producer's code. A replay does not run a producer, so this is how it notices a change."""

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path

from gap_core.extensions import Setup
from gap_core.model import Graph, Node


def source_digest(node: Node, graph: Graph, setup: Setup) -> str | None:
    """Comments, docstrings and layout do not count. An external tool has none, as it is outside the workflow."""
    if node.type == "script":
        trees = list(
            _with_helpers(Path(setup.script(node.fields["script"], graph).__file__), setup.scripts.folder)
        )
    elif (tool := setup.tools.find(node.fields["tool"])) and not tool.external:
        try:
            trees = [ast.parse(textwrap.dedent(inspect.getsource(tool.function)))]
        except (OSError, TypeError, SyntaxError):  # It was typed at a prompt, or is a part of a line.
            return None
    else:
        return None
    return hashlib.sha256(ascii([list(_words(tree)) for tree in trees]).encode()).hexdigest()[:16]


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
