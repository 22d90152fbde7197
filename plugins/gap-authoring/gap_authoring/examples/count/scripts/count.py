from typing import TypedDict

from gap import NodeContext


class Counted(TypedDict):
    total: int


def run(ctx: NodeContext, parts: list[str]) -> Counted:
    return {"total": len(parts)}
