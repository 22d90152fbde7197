"""Evaluating checkpoints as subgraphs exit, and failing the run as the mode says."""

from __future__ import annotations

import logging
import threading
from functools import cache, partial
from typing import Any

import attrs

from gap_checkpoints.checkpoint import Checkpoint, CheckpointResult
from gap_checkpoints.loading import gather
from gap_checkpoints.retries import can_retry
from gap_core.context import Branch, Frame, NodeContext, Run
from gap_core.errors import BadInput, VerificationFailed, describe
from gap_core.events import Note
from gap_core.extensions import Setup
from gap_core.model import Node, Subgraph
from gap_core.values.plain import PlainWalker
from gap_subgraph import SubgraphExitEvent, add_exit_check

logger = logging.getLogger("gap")

_NO_WORLD = "No connector gives the true state of the world."


def enforce(setup: Setup, mode: str) -> None:
    gathered, enforced = gather(setup), dict[Subgraph, list[Checkpoint]]()
    for (scope, _), checkpoint in gathered.checkpoints.items():
        if checkpoint.validate:
            enforced.setdefault(scope, []).append(attrs.evolve(checkpoint, subgraph=scope.id))
    # In a replay, only the cassette can tell whether there was a world.
    needs_world = mode == "raise" and enforced and not (setup.offline or gathered.faults)
    if needs_world and (setup.connector is None or setup.connector.world() is None):
        raise BadInput(
            f'checkpoints is "raise", but none can be evaluated. {_NO_WORLD} Use a simulator, or "verify".'
        )
    setup.starters.append(partial(_Verifier, mode))
    for subgraph, checkpoints in enforced.items():
        add_exit_check(setup, subgraph.id, partial(_check_exit, subgraph, checkpoints))


class _Verifier:
    """One run's failed checkpoints, until a retry passes."""

    def __init__(self, mode: str, run: Run) -> None:
        self.mode = mode
        self._failed: dict[object, dict[str, tuple[NodeContext, str]]] = {}
        """By checkpoint, then by calling node: the visit in which it failed, and the message."""
        self._can_retry = cache(partial(can_retry, run.setup))
        self._warned: set[str] = set()
        self._lock = threading.Lock()
        self._result = run.result
        run.state[_Verifier] = self
        if mode == "verify":
            run.on_finish(self._finish)

    def judge(self, ctx: NodeContext, subgraph: Subgraph, result: CheckpointResult, message: str) -> None:
        with self._lock:
            # The path is the same wherever a workflow is used, so a second use can make up for the first.
            failed = self._failed.setdefault((subgraph.path, result.name), {})
            if not result.passed:
                failed[ctx.node.id] = ctx, message
                return
            for caller, (failed_in, _) in list(failed.items()):
                # Of visits that run side by side none is the later, or the threads would decide the outcome.
                if not _side_by_side(failed_in, ctx) and self._can_retry(_callers(failed_in), _callers(ctx)):
                    del failed[caller]

    def warn(self, result: CheckpointResult, message: str) -> None:
        # A loop on a real arm would otherwise say "not evaluated" on every pass.
        if result.evaluated or message not in self._warned:
            logger.warning("%s", message)
        if not result.evaluated:
            self._warned.add(message)

    def _finish(self) -> None:
        with self._lock:
            messages = sorted({message for failed in self._failed.values() for _, message in failed.values()})
            self._failed.clear()
        if messages and self._result.error is None:
            raise VerificationFailed("\n".join(messages))


def _side_by_side(one: Frame, other: Frame) -> bool:
    above = set(one.lineage())
    shared = next(frame for frame in other.lineage() if frame in above)
    return isinstance(shared, Branch) and shared.parallel


def _callers(ctx: NodeContext) -> tuple[Node, ...]:
    """The node that is being visited in each scope, from the top level down to that of `ctx`."""
    latest = {frame.scope: frame.node for frame in [*ctx.lineage()][::-1] if isinstance(frame, NodeContext)}
    return tuple(node for scope, node in latest.items() if scope.run is ctx.run)


def _check_exit(
    subgraph: Subgraph, checkpoints: list[Checkpoint], ctx: NodeContext, event: SubgraphExitEvent
) -> None:
    run, failures = ctx.run, []
    verifier: _Verifier = run.state[_Verifier]
    applying = [each for each in checkpoints if each.applies_to(event.exit_value)]
    for checkpoint, result in zip(applying, _evaluate(applying, ctx, event.bound_outputs), strict=True):
        result = attrs.evolve(
            result, eval_error=result.eval_error and run.secrets.scrub(result.eval_error, message=True)
        )
        run.result.checkpoint_results.append(result)
        noted = {**attrs.asdict(result, recurse=False), "rationale": checkpoint.rationale}
        run.emit(Note(ctx, "checkpoint", noted))
        message = "" if result.passed else _explain(checkpoint, result, run)
        if result.eval_error != _NO_WORLD:
            verifier.judge(ctx, subgraph, result, message)
        if not result.passed:
            failures.append((result, message))
    if failures and verifier.mode == "raise":
        raise VerificationFailed("\n".join(message for _, message in failures))
    for result, message in failures:
        verifier.warn(result, message)


def _evaluate(
    checkpoints: list[Checkpoint], ctx: NodeContext, outputs: dict[str, Any]
) -> list[CheckpointResult]:
    """The world is read even for no checkpoints, so that a cassette still serves when their `exits` change."""
    from gap_checkpoints.world import World

    try:
        data = ctx.contact("checkpoints:world", _snapshot, optional=True)
        world = None if data is None else World.from_data(data)
    except Exception as fault:
        return [each.unevaluated(f"The world could not be read: {describe(fault)}") for each in checkpoints]
    return [each.evaluate(world, outputs) if world else each.unevaluated(_NO_WORLD) for each in checkpoints]


def _snapshot(ctx: Frame) -> dict[str, Any] | None:
    connector = ctx.run.setup.connector
    world = connector.world() if connector else None
    return None if world is None else world.to_data()


def _explain(checkpoint: Checkpoint, result: CheckpointResult, run: Run) -> str:
    verdict = "failed" if result.evaluated else "was not evaluated"
    parts = [
        f"Checkpoint {result.name!r} of {result.subgraph!r} {verdict}.",
        result.eval_error or checkpoint.rationale,
        result.diagnostics and f"{PlainWalker(run.secrets).convert(result.diagnostics)!s:.500}",
    ]
    return run.secrets.scrub(" ".join(str(part) for part in parts if part), message=True)
