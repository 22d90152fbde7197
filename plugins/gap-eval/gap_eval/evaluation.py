"""Running an evaluation."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import attrs

from gap_core.errors import BadInput
from gap_core.options import checked_number
from gap_eval.files import refusing_os_errors
from gap_eval.junit import junit_xml
from gap_eval.lerobot.output import dataset_output
from gap_eval.messages import Reply, encode
from gap_eval.plan import Plan, StrPath, make_plan
from gap_eval.pool import LocalPool, Pool, run_all
from gap_eval.request import Case
from gap_eval.results import Evaluation, Outcome
from gap_eval.store import Store, default_folder

DEFAULT_TIMEOUT_S = 600.0

_Work = tuple[int, Case]


@attrs.frozen
class Progress:
    """The counts include the outcomes that an earlier, interrupted evaluation saved."""

    folder: Path
    total: int
    done: int
    failed: int
    latest: Outcome | None
    """None in the first report, which comes before any episode runs."""


def evaluate(
    graph: StrPath,
    *,
    sim: StrPath | Iterable[StrPath] | None = None,
    seeds: str | Iterable[int] | None = None,
    replay: StrPath | Iterable[StrPath] | None = None,
    inputs: Mapping[str, Any] | None = None,
    sim_options: Mapping[str, Any] | None = None,
    against: StrPath | None = None,
    processes: int | None = None,
    cluster: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    send: StrPath | Iterable[StrPath] = (),
    out: StrPath | None = None,
    junit: StrPath | None = None,
    lerobot: StrPath | None = None,
    lerobot_fps: int | None = None,
    lerobot_task: str | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Evaluation:
    """Run a saved workflow once for each seed of a simulator, or for each cassette, as `gap eval` does.

    `options` are those of `gap.execute` that have a flag. A failed episode is an outcome; what would
    fail every episode before it begins raises `BadInput`.
    """
    if cluster is not None and (processes is not None or not isinstance(cluster, str) or not cluster.strip()):
        raise BadInput("Give --cluster a Dask scheduler's address, or give --processes, not both.")
    processes = _cores() if processes is None else int(checked_number("--processes", processes, minimum=1))
    dataset = dataset_output(graph, lerobot, lerobot_fps, lerobot_task, has_sim=sim is not None)
    with refusing_os_errors("read"):
        plan = make_plan(
            [graph] if against is None else [graph, against],
            sim=sim,
            sim_options=sim_options or {},
            seeds=seeds,
            replay=replay,
            inputs=inputs or {},
            options=options,
            send=send,
            leave_out=[path for path in (out, junit, dataset and dataset.folder) if path],
            in_place=cluster is None,
            timeout_s=checked_number("--timeout", timeout_s, minimum=0.001),
            fps=dataset.fps if dataset else None,
        )
    if dataset and len({case.task for case in plan.cases}) > 1:
        raise BadInput("--lerobot saves one task. Give --sim that one.")
    folder = Path(out) if out else default_folder(plan.fingerprint, plan.cases)
    with refusing_os_errors("write"), closing(Store(folder, plan.fingerprint)) as store:
        if junit:
            _check_writable(Path(junit))
        if dataset:
            # Recordings are named by seed alone, so another task's would replace them.
            if others := {case.task for _, case in store.outcomes} - {plan.cases[0].task}:
                raise BadInput(
                    f"--lerobot saves one task, but {folder} has results of {others.pop()}. Give --out a new folder."
                )
            dataset.check(store)
        _complete(plan, store, lambda: _open_pool(plan, processes, cluster), on_progress)
        if dataset:
            dataset.write(store)
        first, *second = (
            Evaluation(name, folder, [store.outcomes[index, case] for case in plan.cases])
            for index, name in enumerate(plan.graphs)
        )
        evaluation = attrs.evolve(first, against=second[0] if second else None)
        if junit:
            Path(junit).write_bytes(junit_xml(evaluation))
        store.finish(evaluation.to_dict())
    return evaluation


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _check_writable(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise BadInput(f"Cannot write {file}. Give --junit the path of a file that you may write.")


def _open_pool(plan: Plan, processes: int, cluster: str | None) -> Pool:
    if cluster is None:
        return LocalPool(encode(plan.job), processes)
    try:
        from gap_eval.cluster import ClusterPool
    except ImportError as fault:
        raise BadInput(
            f"--cluster needs Dask's `distributed` ({fault}). Install it: pip install distributed"
        ) from fault
    return ClusterPool(encode(plan.job), cluster)


def _complete(
    plan: Plan, store: Store, open_pool: Callable[[], Pool], on_progress: Callable[[Progress], object] | None
) -> None:
    """Run the episodes that have no saved outcome."""
    notify, scrub = on_progress or (lambda progress: None), plan.secrets.scrub
    work = [(graph, case) for case in plan.cases for graph in range(len(plan.graphs))]
    saved = [store.outcomes[each] for each in work if each in store.outcomes]
    done, failed = len(saved), sum(not outcome.success for outcome in saved)
    notify(Progress(store.folder, len(work), done, failed, None))
    if done == len(work):
        return
    with closing(open_pool()) as pool:
        left = [each for each in work if each not in store.outcomes]
        replies = run_all(pool, left, plan.episode, lambda each: each[1].task)
        for (graph, case), reply in _unless_refused(replies, len(plan.cases)):
            outcome = Outcome(
                graph,
                case,
                reply.failure and attrs.evolve(reply.failure, message=scrub(reply.failure.message)),
                reply.duration_s,
                reply.node_times,
                plan.command(graph, case),
                warnings=[scrub(warning) for warning in reply.warnings],
                files_read=reply.files_read,
                within_step_limit=reply.within_step_limit,
            )
            if reply.recording is not None:
                store.add_recording(case, reply.recording)
            outcome = store.add(outcome, reply.trace, reply.links, scrub(reply.output))
            done, failed = done + 1, failed + (not outcome.success)
            notify(Progress(store.folder, len(work), done, failed, outcome))


def _unless_refused(replies: Iterable[tuple[_Work, Reply]], cases: int) -> Iterator[tuple[_Work, Reply]]:
    """A refusal is the user's mistake, unless it is only some cassettes that do not fit: those fail."""
    held: dict[int, list[tuple[_Work, Reply]]] = {}
    for (graph, case), reply in replies:
        if reply.status == "ran":
            yield (graph, case), reply
            continue
        held.setdefault(graph, []).append(((graph, case), reply))
        if reply.status == "unusable" or case.cassette is None or len(held[graph]) == cases:
            raise BadInput(reply.failure and reply.failure.message)
    for refusals in held.values():
        yield from refusals
