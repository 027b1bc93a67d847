"""How fast this machine multiplies float32 matrices: LibTorch's best library, on a few favourable shapes."""

import json
import time

import torch

from .job import Job
from .onednn_linear import times_transposed

SHAPES = [(1024, 1024, 1024), (512, 384, 1536), (2048, 512, 512)]
PRODUCTS = 15


def run(job: Job) -> None:
    best = 0.0
    for rows, depth, columns in SHAPES:
        left, right = torch.rand(rows, depth), torch.rand(columns, depth)
        for multiply in [torch.nn.functional.linear, times_transposed] * PRODUCTS:
            start = time.perf_counter()
            multiply(left, right)
            best = max(best, 2 * rows * depth * columns / (time.perf_counter() - start))
    (job.folder / "result.json").write_text(json.dumps({"flop_per_second": best}))
