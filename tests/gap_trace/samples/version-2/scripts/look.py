import numpy as np


def run(ctx):
    seen = np.array([[True, True], [ctx.visit > 0, False]])
    return {"go": "stop" if ctx.visit else "again", "seen": seen, "code": b"SHUT" if ctx.visit else b"OPEN"}
