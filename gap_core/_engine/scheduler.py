"""The loop that runs a scope, one super-step after another."""

from functools import partial
from typing import Any

from gap_core._engine.frames import Branch, Frame, Scope
from gap_core._engine.steps import CANCELLED, Plan, Step
from gap_core._engine.visits import Choice, PlanNode
from gap_core.context import Live
from gap_core.errors import PipelineError, StepLimitExceeded, TaskCancelled
from gap_core.findings import listing


def run_scope(scope: Scope) -> Step:
    """Run a scope until it reaches END or an end node. The last step's `terminals` or `end` says where."""
    # A background node's failure must be able to cancel the other nodes, and those alone.
    body = Branch(scope, "body") if scope.plan.launches else None
    try:
        try:
            last = _run_steps(body or scope, scope)
        except BaseException as fault:
            (body or scope).escalate(fault)
            scope.halt_motions()
            raise
        finally:
            if scope.background:
                scope.close_background()
    except (Exception, TaskCancelled):
        if not (body and body.failure):
            raise
    if body and body.failure:
        raise body.failure
    return last


def _run_steps(frame: Frame, scope: Scope) -> Step:
    plan, outputs, token = scope.plan, scope.outputs, frame.cancel_token
    step, steps_left, progress = plan.first, plan.step_cap, None
    choices: Any
    while step.nodes:
        if token.reason is not None or not steps_left:
            token.raise_if_set()
            raise _too_many_steps(scope)
        steps_left -= 1
        if node := step.only:
            outputs[node.name] = output = node.launch(frame) if node.launch else node.visit(frame)
            if node.hands_on:
                choices = node.choose_with_copies(frame, output)
                _collect_copies(scope, node)
            else:
                choices = node.route and node.choose(frame, output)
        else:
            choices = _run_together(frame, scope, step)

        before = step
        if progress or not (step := before.following.get(choices)):  # type: ignore[assignment]
            progress = progress or plan.resume(before)
            plan.remember(before, choices, step := progress.advance(choices))
        if step.failing and not before.failing:
            if node:
                frame.pre_empt_if(node.name, choices)
            scope.failing = True
            scope.halt_motions()
        if step.forget:
            for name in step.forget:
                output = outputs.pop(name, None)
                if plan.launches and isinstance(output, Live):
                    output.close()
    if not (step.terminals or step.end):
        raise _nothing_left(plan, step)
    return step


def _run_together(frame: Frame, scope: Scope, step: Step) -> tuple[Choice, ...]:
    """Run the nodes of one step, and return their choices. A choice that leads to failure cancels the others."""
    completed: dict[PlanNode, tuple[Any, Choice]] = {}
    slow = [node for node in step.nodes if not node.instant]

    def complete(node: PlanNode, place: Frame) -> None:
        output = node.launch(place) if node.launch else node.visit(place)
        choice = node.choose_with_copies(place, output) if node.hands_on else node.choose(place, output)
        completed[node] = output, choice
        place.pre_empt_if(node.name, choice)

    for node in step.nodes:
        if node.instant:
            complete(node, frame)
            scope.outputs[node.name] = completed[node][0]  # A stream can be read in the step that starts it.
    tasks = [partial(complete, node) for node in slow]
    (frame.until_failure if len(tasks) > 1 else frame.side_by_side)(tasks)
    for node in filter(completed.__contains__, slow):
        scope.outputs[node.name] = completed[node][0]
        if node.hands_on:
            _collect_copies(scope, node)
    return tuple([completed[node][1] if node in completed else CANCELLED for node in step.nodes])


def _collect_copies(scope: Scope, node: PlanNode) -> None:
    """Give each node that `node` stood in for the outputs of its copies, after any that other nodes made."""
    for name, outputs in scope.state.pop(("stood in", node.name), {}).items():
        collected: list[Any] = scope.state.get(("copies of", name), [])
        earlier = collected if scope.outputs.get(name) is collected else []
        scope.outputs[name] = scope.state["copies of", name] = [*earlier, *outputs]


def _nothing_left(plan: Plan, step: Step) -> PipelineError:
    goal = "END" if plan.in_subgraph else "an end node"
    problem = f"Nothing is left to run in {plan.place}, and it has not reached {goal}."
    if step.skipped is None:
        return PipelineError(f"{problem} Give every route a way there.")
    source, target = step.skipped
    rule = "Nothing runs twice in a subgraph" if plan.in_subgraph else "Only a conditional edge can loop"
    return PipelineError(
        f"{problem} The edge {source!r} -> {target!r} was skipped, as {target!r} had completed. {rule}."
    )


def _too_many_steps(scope: Scope) -> StepLimitExceeded:
    cycle = [f"{name} x{scope.visits[name] + 1}" for name in scope.plan.nodes if scope.visits.get(name)]
    problem = f"More than {scope.plan.step_cap:,} super-steps ran in {scope.plan.place}."
    advice = f"The cycle and its visits: {listing(cycle)}. Check how it exits, or raise" if cycle else "Raise"
    return StepLimitExceeded(f"{problem} {advice} node_visit_cap (GAP_ITERATION_CAP).")
