"""What a contestant reads from its folder, and what it reports. job.h is the same for C++."""

import json
import resource
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

Sample = dict[str, Tensor]
IGNORE_INDEX = -100
END_TOKEN = 1
# `arguments` change the training arguments, and `config` the model's config.json.
DEFAULTS = {"device": "cpu", "arguments": {}, "config": {}, "pad_to_multiple_of": 1, "result": "result.json"}


def collate(samples: list[Sample], pad_to_multiple_of: int = 1) -> Sample:
    batch = {}
    for name, first in samples[0].items():
        values = [sample[name] for sample in samples]
        if first.dim() == 0 or first.is_floating_point():
            batch[name] = torch.stack(values)
        else:
            batch[name] = torch.nn.utils.rnn.pad_sequence(values, batch_first=True)
            if missing := -batch[name].size(1) % pad_to_multiple_of:
                batch[name] = torch.nn.functional.pad(batch[name], (0, missing))
    return batch


class Job:
    def __init__(self, folder: Path, variant: str, changes: dict[str, Any]) -> None:
        self.folder = folder
        self.variant = variant
        self.settings: dict[str, Any] = DEFAULTS | json.loads((folder / "settings.json").read_text()) | changes
        self.workload: str = self.settings["workload"]
        self.is_check: bool = self.settings["is_check"]
        self.is_on_gpu: bool = self.settings["device"] == "cuda"
        self.step_ends: list[float] = []
        self.values: list[float] = []
        self.grad_norms: list[float] = []

    def columns(self, split: str) -> Sample:
        columns: Sample = load_file(self.folder / f"{split}.safetensors")
        return columns

    def samples(self, split: str) -> list[Sample]:
        """Each row, without its padding."""
        columns = self.columns(split)
        lengths = columns.pop("length").tolist()
        return [
            {name: rows[i, :length] if rows.dim() > 1 else rows[i] for name, rows in columns.items()}
            for i, length in enumerate(lengths)
        ]

    def collate(self, samples: list[Sample]) -> Sample:
        batch = collate(samples, self.settings["pad_to_multiple_of"])
        if self.workload == "chat":
            batch["labels"].masked_fill_(batch["attention_mask"] == 0, IGNORE_INDEX)
        return batch

    def end_step(self) -> None:
        """A GPU is waited for only after the first step and after each lap, so only those times count there."""
        step = len(self.step_ends) + 1
        if self.is_on_gpu and (step == 1 or step % self.settings["lap_steps"] == 0):
            torch.cuda.synchronize()
        self.step_ends.append(time.time())

    def add_tokens(self, generated: list[list[int]]) -> None:
        """T5's rows, without start tokens and padding. transformers pads beams with the end token."""
        for row in generated:
            end = row.index(END_TOKEN) + 1 if END_TOKEN in row else len(row)
            self.values += [token for token in row[:end] if token > 0]

    def finish(self) -> None:
        seconds = time.time() - self.step_ends[self.settings["warmup_steps"] - 1]
        result = {"seconds": seconds, "first_step": self.step_ends[0], "values": self.values}
        result |= {"step_ends": self.step_ends, "grad_norms": self.grad_norms, "peak_bytes": self.peak_bytes()}
        (self.folder / self.settings["result"]).write_text(json.dumps(result))

    def peak_bytes(self) -> int:
        """On a GPU this is what the allocator reserved, since a CUDA graph's memory does not count as allocated."""
        if self.is_on_gpu:
            return int(torch.cuda.max_memory_reserved())
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
