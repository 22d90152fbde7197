def run(ctx, total, limit):
    return {"route": "more" if total < limit else "enough"}
