from gap import NodeContext


def run(ctx: NodeContext, total: int, limit: int) -> dict[str, str]:
    return {"route": "fits" if total <= limit else "too_many"}
