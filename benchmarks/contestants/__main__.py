import importlib
import sys
from pathlib import Path

import torch

from .job import Job

name, _, variant = sys.argv[1].partition(":")
job = Job(Path(sys.argv[2]), variant)
torch.set_num_threads(job.settings["threads"])
torch.manual_seed(0)
# Only its own module, so that none pays for another's imports in memory or in the time to its first step.
importlib.import_module(f".{name}", __package__).run(job)
