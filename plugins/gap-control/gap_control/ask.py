"""`ask`: a question to the operator."""

from __future__ import annotations

import json
from typing import Any

from gap_control import terminal
from gap_core.cli.output import printable
from gap_core.compiler import Compiler
from gap_core.context import NodeContext
from gap_core.errors import PipelineError
from gap_core.findings import listing
from gap_core.kinds import Action
from gap_core.model import Graph, Node
from gap_core.values.plain import PlainWalker

_LONGEST_VALUE = 200


def compile_ask(node: Node, graph: Graph, compiler: Compiler) -> Action:
    def run(ctx: NodeContext, arguments: dict[str, Any]) -> dict[str, Any]:
        shown = PlainWalker(ctx.run.secrets).convert(arguments)
        details = (
            f"\n  {k}: {json.dumps(v, ensure_ascii=False):.{_LONGEST_VALUE}}" for k, v in shown.items()
        )
        question = node.fields["question"] + "".join(details)
        return {
            "answer": ctx.contact("control:ask", _ask, question=question, choices=node.fields.get("choices"))
        }

    return Action(run)


def _ask(ctx: NodeContext, question: str, choices: list[str] | None) -> str:
    callbacks = (frame.run.setup.options["ask"] for frame in ctx.lineage())
    if callback := next(filter(None, callbacks), None):
        answer = callback(question, choices)
        if not isinstance(answer, str) or (choices and answer not in choices):
            wanted = f"one of {listing(choices)}" if choices else "a string"
            raise PipelineError(f"The ask callback answered {answer!r:.100}. It must return {wanted}.")
        return answer
    if not terminal.is_attended():
        raise PipelineError(
            f"There is nobody to ask {question!r:.200}. Run it at a terminal, or give ask=function in Python."
        )
    with terminal.taken(ctx):
        return _at_terminal(ctx, question, choices)


def _at_terminal(ctx: NodeContext, question: str, choices: list[str] | None) -> str:
    offer = f"[{'/'.join(choices)}] " if choices else "> "
    prompt = "\n".join(map(printable, [*question.split("\n"), offer]))
    while (typed := terminal.read_line(ctx, prompt)) is not None:
        if not choices or typed in choices:
            return typed
        meant = [each for each in choices if typed and each.casefold().startswith(typed.casefold())]
        if len(meant) == 1:
            return meant[0]
        prompt = printable(f"Type one of {offer}")
    raise PipelineError("The terminal was closed before the question was answered.")
