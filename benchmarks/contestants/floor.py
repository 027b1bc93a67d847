"""How fast this machine multiplies float32 matrices: LibTorch's best, over a few favourable shapes."""

import json
import time

import torch

from .job import Job

SHAPES = [(1024, 1024, 1024), (512, 384, 1536), (2048, 512, 512)]
PRODUCTS = 15


def run(job: Job) -> None:
    best = 0.0
    for rows, depth, columns in SHAPES:
        left, right, result = torch.rand(rows, depth), torch.rand(depth, columns), torch.empty(rows, columns)
        for _ in range(PRODUCTS):
            start = time.perf_counter()
            torch.mm(left, right, out=result)
            best = max(best, 2 * rows * depth * columns / (time.perf_counter() - start))
    (job.folder / "result.json").write_text(json.dumps({"flop_per_second": best}))
