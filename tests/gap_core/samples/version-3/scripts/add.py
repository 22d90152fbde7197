def run(ctx, total):
    return {"total": total + 1, "state": "counted"}
