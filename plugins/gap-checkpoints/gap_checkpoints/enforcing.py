"""Evaluating checkpoints as subgraphs exit."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

import attrs

from gap_checkpoints.checkpoint import Checkpoint, CheckpointResult
from gap_checkpoints.loading import gather
from gap_core.context import Frame, NodeContext
from gap_core.errors import BadInput, VerificationFailed, describe
from gap_core.events import Note
from gap_core.extensions import Setup
from gap_core.plain import to_plain
from gap_core.secrets import Secrets
from gap_subgraph import SubgraphExitEvent, add_exit_check

logger = logging.getLogger("gap")

_NO_WORLD = "No connector gives the true state of the world."


def enforce(setup: Setup, *, strict: bool) -> None:
    gathered, enforced = gather(setup), dict[str, list[Checkpoint]]()
    for checkpoint in gathered.checkpoints.values():
        if checkpoint.validate:
            enforced.setdefault(checkpoint.subgraph, []).append(checkpoint)
    # In a replay, only the cassette can tell whether there was a world.
    must_see = strict and enforced and not (setup.offline or gathered.faults)
    if must_see and (setup.connector is None or setup.connector.world() is None):
        raise BadInput(
            f'checkpoints is "raise", but none can be evaluated. {_NO_WORLD} Use a simulator, or "warn".'
        )
    for subgraph, checkpoints in enforced.items():
        add_exit_check(setup, subgraph, partial(_check_exit, checkpoints, strict))


def _check_exit(
    checkpoints: list[Checkpoint], strict: bool, ctx: NodeContext, event: SubgraphExitEvent
) -> None:
    run, failures = ctx.run, []
    for checkpoint, result in zip(checkpoints, _evaluate(checkpoints, ctx, event.bound_outputs), strict=True):
        result = attrs.evolve(result, eval_error=result.eval_error and run.secrets.scrub(result.eval_error))
        run.result.checkpoint_results.append(result)
        noted = {**attrs.asdict(result, recurse=False), "rationale": checkpoint.rationale}
        run.emit(Note(ctx, "checkpoint", noted))
        if not result.passed:
            failures.append((result, _explain(checkpoint, result, run.secrets)))
    if strict and failures:
        raise VerificationFailed("\n".join(message for _, message in failures))
    # A loop on a real arm would otherwise say "not evaluated" on every pass.
    told = run.shared(_NO_WORLD, set[str])
    for result, message in failures:
        if result.evaluated or message not in told:
            told.add(message)
            logger.warning("%s", message)


def _evaluate(
    checkpoints: list[Checkpoint], ctx: NodeContext, outputs: dict[str, Any]
) -> list[CheckpointResult]:
    from gap_checkpoints.world import World

    try:
        data = ctx.run.setup.dispatcher.contact("checkpoints:world", _snapshot, optional=True)(ctx, {})
        world = None if data is None else World.from_data(data)
    except Exception as fault:
        return [each.unevaluated(f"The world could not be read: {describe(fault)}") for each in checkpoints]
    return [each.evaluate(world, outputs) if world else each.unevaluated(_NO_WORLD) for each in checkpoints]


def _snapshot(ctx: Frame) -> dict[str, Any] | None:
    connector = ctx.run.setup.connector
    world = connector.world() if connector else None
    return None if world is None else world.to_data()


def _explain(checkpoint: Checkpoint, result: CheckpointResult, secrets: Secrets) -> str:
    verdict = "failed" if result.evaluated else "was not evaluated"
    parts = [
        f"Checkpoint {result.name!r} of {result.subgraph!r} {verdict}.",
        result.eval_error or checkpoint.rationale,
        result.diagnostics and f"{to_plain(result.diagnostics, secrets)!s:.500}",
    ]
    return secrets.scrub(" ".join(str(part) for part in parts if part))
