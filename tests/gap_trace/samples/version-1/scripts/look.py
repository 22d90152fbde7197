import numpy as np


def run(ctx):
    return {"go": "stop" if ctx.visit else "again", "seen": np.array([[0, 1], [1, 2]]) <= ctx.visit}
