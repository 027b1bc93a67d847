"""What a contestant reads from its folder, and what it reports. job.h is the same for C++."""

import json
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

Sample = dict[str, Tensor]
IGNORE_INDEX = -100
END_TOKEN = 1


def collate(samples: list[Sample]) -> Sample:
    batch = {}
    for name, first in samples[0].items():
        values = [sample[name] for sample in samples]
        if first.dim() == 0 or first.is_floating_point():
            batch[name] = torch.stack(values)
        else:
            batch[name] = torch.nn.utils.rnn.pad_sequence(values, batch_first=True)
    return batch


class Job:
    def __init__(self, folder: Path, variant: str) -> None:
        self.folder = folder
        self.variant = variant
        self.settings: dict[str, Any] = json.loads((folder / "settings.json").read_text())
        self.workload: str = self.settings["workload"]
        self.is_check: bool = self.settings["is_check"]
        self.step_ends: list[float] = []
        self.values: list[float] = []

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

    def end_step(self) -> None:
        self.step_ends.append(time.time())

    def add_tokens(self, generated: list[list[int]]) -> None:
        """T5's rows, without start tokens and padding. transformers pads beams with the end token."""
        for row in generated:
            end = row.index(END_TOKEN) + 1 if END_TOKEN in row else len(row)
            self.values += [token for token in row[:end] if token > 0]

    def finish(self) -> None:
        seconds = time.time() - self.step_ends[self.settings["warmup_steps"] - 1]
        result = {"seconds": seconds, "first_step": self.step_ends[0], "values": self.values}
        (self.folder / "result.json").write_text(json.dumps(result))
