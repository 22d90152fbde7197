"""Whether the arm is simulated."""

from gap import NodeContext


def is_simulated(ctx: NodeContext) -> bool:
    # A contact is recorded, so a replay, which has no connector, gets the same answer.
    return bool(ctx.contact("is_simulated", _ask))


def _ask(ctx: NodeContext) -> bool:
    connector = ctx.run.setup.connector
    return connector is None or connector.simulated
