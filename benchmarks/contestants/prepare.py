"""Fills a workload's folder with the rows, the first weights and the settings that every contestant then reads."""

import csv
import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
import transformers
from next_item_model import NextItem, NextItemConfig
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from . import plain_weights
from .exported_gpt import StockGpt
from .job import IGNORE_INDEX, Job, Sample, collate
from .stock_networks import CLASSES, NETWORKS
from .usual_models import mlp

Settings = dict[str, Any]
# The first layer's input needs no gradient.
MLP_FLOP_A_ROW = 4 * 784 * 128 + 6 * 128 * 10


def save_rows(job: Job, split: str, samples: list[Sample]) -> None:
    lengths = torch.tensor([max(value.numel() for value in sample.values()) for sample in samples])
    save_file({**collate(samples), "length": lengths}, job.folder / f"{split}.safetensors")


def save_module(job: Job, module: nn.Module) -> None:
    (job.folder / "model").mkdir()
    save_file(module.state_dict(), job.folder / "model/model.safetensors")


def rows_needed(job: Job) -> int:
    return int(job.settings["all_steps"] * job.settings["batch_size"])


def timed(job: Job, samples: list[Sample]) -> list[Sample]:
    return samples[job.settings["warmup_steps"] * job.settings["batch_size"] :]


def save_transformer(job: Job, weights: dict[str, Tensor], lengths: list[int], is_tied: bool) -> int:
    """Returns the operations in the matrix products of a forward pass over rows of these lengths."""
    save_file(weights, job.folder / "plain.safetensors")
    dense = sum(weight.numel() for name, weight in weights.items() if name[0].isdigit() and weight.dim() == 2)
    per_token = 2 * (dense + (weights["tokens"].numel() if is_tied else 0))
    per_pair = (2 if is_tied else 4) * job.settings["layers"] * weights["tokens"].size(1)  # Causal: half of the pairs.
    return int(sum(per_token * length + per_pair * length**2 for length in lengths))


def prepare_mlp(job: Job, data: Path) -> Settings:
    rows = rows_needed(job)
    inputs = torch.rand(rows, 784)
    labels = (inputs - 0.5).matmul(torch.randn(784, 10)).argmax(1)
    save_file(
        {"inputs": inputs, "labels": labels, "length": torch.full((rows,), 784)}, job.folder / "train.safetensors"
    )
    save_module(job, mlp())
    return {"flop": job.settings["steps"] * job.settings["batch_size"] * MLP_FLOP_A_ROW}


def prepare_network(job: Job, data: Path) -> Settings:
    rows, shape, size = rows_needed(job), job.settings["shape"], job.settings["batch_size"]
    columns = {"inputs": torch.randn(rows, *shape), "labels": torch.randint(CLASSES, (rows,))}
    save_file(columns | {"length": torch.full((rows,), shape[0])}, job.folder / "train.safetensors")
    network, example = NETWORKS[job.settings["network"]](), columns["inputs"][:size]
    save_module(job, network)
    if "stoker_exported" in job.settings["peers"]:
        torch.export.save(torch.export.export(network, (example,)), job.folder / "model.pt2")
    # On the meta device, PyTorch takes its LSTM and its attention apart into matrix products.
    with FlopCounterMode(display=False) as counter:
        scores = network.to("meta")(example.to("meta"))
        if not job.settings.get("evaluates"):
            scores.sum().backward()
    return {"flop": job.settings["steps"] * counter.get_total_flops()}


def prepare_gpt(job: Job, data: Path) -> Settings:
    text = (data / "tinyshakespeare/input.txt").read_text()
    id_of = {character: i for i, character in enumerate(sorted(set(text)))}
    starts = [random.randrange(len(text) - 64) for _ in range(rows_needed(job))]
    rows = [[id_of[character] for character in text[start : start + 64]] for start in starts]
    samples = [{"input_ids": torch.tensor(row), "labels": torch.tensor([IGNORE_INDEX, *row[1:]])} for row in rows]
    save_rows(job, "train", samples)
    size = {"n_positions": 64, "n_embd": 128, "n_layer": job.settings["layers"], "n_head": job.settings["heads"]}
    no_dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    config = transformers.GPT2Config(vocab_size=len(id_of), bos_token_id=0, eos_token_id=0, **size, **no_dropout)
    model = transformers.GPT2LMHeadModel(config)
    model.save_pretrained(job.folder / "model")
    weights = plain_weights.of_gpt(model)
    twin = StockGpt(weights, job.settings["layers"], job.settings["heads"], job.settings["epsilon"])
    twin.export(torch.tensor(rows[:2]), job.folder / "model.pt2")
    return {"flop": 3 * save_transformer(job, weights, [64] * len(timed(job, samples)), is_tied=True)}


def tokenized_questions(job: Job, path: Path, prefix: str = "") -> tuple[list[Sample], list[int]]:
    with path.open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    intents = sorted({intent for _, intent in rows})
    chosen = random.sample(rows, rows_needed(job))
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.settings["model"])
    ids = [torch.tensor(tokenizer(prefix + text)["input_ids"]) for text, _ in chosen]
    samples = [{"input_ids": row, "attention_mask": torch.ones_like(row)} for row in ids]
    return samples, [intents.index(intent) for _, intent in chosen]


def prepare_bert(job: Job, data: Path) -> Settings:
    samples, labels = tokenized_questions(job, data / "banking77/train.csv")
    save_rows(
        job, "train", [{**row, "labels": torch.tensor(label)} for row, label in zip(samples, labels, strict=True)]
    )
    dropout = dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), job.settings["dropout"])
    model = transformers.BertForSequenceClassification.from_pretrained(job.settings["model"], num_labels=77, **dropout)
    model.save_pretrained(job.folder / "model")
    lengths = [len(sample["input_ids"]) for sample in timed(job, samples)]
    return {"flop": 3 * save_transformer(job, plain_weights.of_bert(model), lengths, is_tied=False)}


def prepare_next_item(job: Job, data: Path) -> Settings:
    with (data / "movielens/ratings.csv").open(newline="") as file:
        ratings = sorted(list(csv.reader(file))[1:], key=lambda row: int(row[3]))
    id_of: dict[str, int] = {}
    histories = defaultdict(list)
    for user, item, _, _ in ratings:
        histories[user].append(id_of.setdefault(item, len(id_of)))
    config = NextItemConfig(num_items=len(id_of))
    step = config.n_positions

    def sample_of(items: list[int]) -> Sample:
        return {"item_id": torch.tensor(items), "item_id_length": torch.tensor(len(items))}

    windows = [own[max(end - step - 1, 0) : end] for own in histories.values() for end in range(len(own) - 1, 1, -step)]
    samples = [sample_of(window) for window in random.sample(windows, rows_needed(job))]
    save_rows(job, "train", samples)
    save_rows(job, "test", [sample_of(own[-step - 1 :]) for own in histories.values()])
    model = NextItem(config)
    save_module(job, model)
    weights = plain_weights.of_next_item(model)
    training = 3 * save_transformer(
        job, weights, [len(row["item_id"]) - 1 for row in timed(job, samples)], is_tied=True
    )
    reading = save_transformer(job, weights, [min(len(own) - 1, step) for own in histories.values()], is_tied=False)
    return {"flop": training + reading + 2 * len(histories) * weights["tokens"].numel(), "num_items": len(id_of)}


def prepare_t5(job: Job, data: Path) -> Settings:
    samples, _ = tokenized_questions(job, data / "banking77/test.csv", "translate English to German: ")
    save_rows(job, "test", samples)
    model = transformers.T5ForConditionalGeneration.from_pretrained(job.settings["model"])
    model.save_pretrained(job.folder / "model")
    config = model.config
    attention, feed = 4 * config.d_model**2, 2 * config.d_model * config.d_ff
    # The keys and values of cross-attention are made once, from the source.
    per_source = 2 * config.num_layers * (attention * 3 // 2 + feed)
    per_target = per_source + 2 * config.d_model * config.vocab_size
    sources = sum(len(sample["input_ids"]) for sample in timed(job, samples))
    return {"flop": per_source * sources, "flop_per_token": per_target * job.settings["num_beams"]}


def run(job: Job) -> None:
    random.seed(0)
    prepare = {"mlp": prepare_mlp, "gpt": prepare_gpt, "bert": prepare_bert, "next_item": prepare_next_item}
    found = {**prepare, "t5": prepare_t5}.get(job.workload, prepare_network)(job, Path(job.settings["data"]))
    (job.folder / "settings.json").write_text(json.dumps(job.settings | found))
