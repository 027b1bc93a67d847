"""Fills a workload's folder as prepare.py does, but with random weights and rows, so that it needs no download."""

import json
import math

import numpy
import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor

from . import lora, plain_weights
from .job import IGNORE_INDEX, Job
from .prepare import MLP_FLOP_A_ROW, Settings, rows_needed, save_module, save_rows, save_transformer, timed
from .usual_models import mlp

# Percentiles of the lengths of Banking77's training questions, in bert-base-uncased's tokens. Their mean is 16.2.
BANKING77_LENGTHS = {
    0: 4,
    1: 7,
    10: 9,
    25: 11,
    50: 13,
    75: 17,
    85: 22,
    90: 28,
    95: 37,
    98: 46,
    99: 53,
    99.9: 73,
    100: 98,
}


def zipf(choices: int, *shape: int) -> Tensor:
    """A model soon learns such skewed numbers, so its losses show whether the updates are right."""
    return torch.multinomial(1 / torch.arange(1, choices + 1), math.prod(shape), replacement=True).view(shape)


def question_lengths(job: Job) -> list[int]:
    percentiles = 100 * torch.rand(rows_needed(job)).numpy()
    return [round(each) for each in numpy.interp(percentiles, *zip(*BANKING77_LENGTHS.items(), strict=True))]


def prepare_mlp(job: Job) -> Settings:
    rows, timed_rows = rows_needed(job), job.settings["steps"] * job.settings["batch_size"]
    columns = {"inputs": torch.rand(rows, 784), "labels": zipf(10, rows), "length": torch.full((rows,), 784)}
    save_file(columns, job.folder / "train.safetensors")
    save_module(job, mlp())
    return {"flop": timed_rows * MLP_FLOP_A_ROW, "tokens": timed_rows}


def prepare_gpt(job: Job) -> Settings:
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **job.settings["model"])
    rows = zipf(config.vocab_size, rows_needed(job), config.n_positions)
    labels = rows.index_fill(1, torch.tensor(0), IGNORE_INDEX)
    samples = [{"input_ids": row, "labels": own} for row, own in zip(rows, labels, strict=True)]
    return save(job, transformers.GPT2LMHeadModel(config), samples)


def prepare_bert(job: Job) -> Settings:
    config = transformers.BertConfig(**job.settings["model"])
    lengths = question_lengths(job)
    rows = (1 + zipf(config.vocab_size - 1, sum(lengths))).split(lengths)
    labels = zipf(config.num_labels, len(rows))
    samples = [
        {"input_ids": row, "attention_mask": torch.ones_like(row), "labels": label}
        for row, label in zip(rows, labels, strict=True)
    ]
    return save(job, transformers.BertForSequenceClassification(config), samples)


def prepare_chat(job: Job) -> Settings:
    """Each row has SmolLM2's 24 tokens of system prompt, a question, and an answer of 8 tokens with the labels."""
    config = transformers.LlamaConfig(**job.settings["model"])
    system, samples = zipf(config.vocab_size, 24), []
    for length in question_lengths(job):
        row = torch.cat([system, zipf(config.vocab_size, length + 12)])
        labels = row.masked_fill(torch.arange(len(row)) < len(row) - 8, IGNORE_INDEX)
        samples.append({"input_ids": row, "attention_mask": torch.ones_like(row), "labels": labels})
    save_rows(job, "train", samples)
    model = transformers.LlamaForCausalLM(config)
    model.save_pretrained(job.folder / "model")
    lora.save_new(model, job.folder / "adapter")
    tokens = sum(len(sample["input_ids"]) for sample in timed(job, samples))
    in_blocks = sum(weight.numel() for weight in model.model.layers.parameters())
    in_head = 8 * len(timed(job, samples)) * model.lm_head.weight.numel()
    return {"flop": 4 * (tokens * in_blocks + in_head), "tokens": tokens}


def save(job: Job, model: transformers.PreTrainedModel, samples: list[dict[str, Tensor]]) -> Settings:
    save_rows(job, "train", samples)
    model.save_pretrained(job.folder / "model")
    job.settings |= {"layers": model.config.num_hidden_layers, "heads": model.config.num_attention_heads}
    lengths = [len(sample["input_ids"]) for sample in timed(job, samples)]
    is_gpt = job.workload == "gpt"
    weights = plain_weights.of_gpt(model) if is_gpt else plain_weights.of_bert(model)
    return {"flop": 3 * save_transformer(job, weights, lengths, is_tied=is_gpt), "tokens": sum(lengths)}


def run(job: Job) -> None:
    found = {"mlp": prepare_mlp, "gpt": prepare_gpt, "bert": prepare_bert, "chat": prepare_chat}[job.workload](job)
    (job.folder / "settings.json").write_text(json.dumps(job.settings | found))
