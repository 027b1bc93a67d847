"""Trains stoker-recommend and the same model in PyTorch on MovieLens ratings, and prints both beside popularity.

PyTorch takes every setting from what the program saved. Flags that are not listed here go to the program.
"""

import argparse
import csv
import dataclasses
import itertools
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from next_item_model import IGNORE_INDEX, NextItem, NextItemConfig
from torch import Tensor

USER, ITEM, TIME = "userId", "movieId", "timestamp"
FIGURES = ("recall_at_10", "ndcg_at_10")
MOST_VALIDATION_USERS = 30_000

History = list[int]
Batch = dict[str, Tensor]
Figures = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Run:
    """What stoker-recommend chose and found."""

    item_ids: list[str]
    config: dict[str, Any]
    args: dict[str, Any]
    state: dict[str, Any]
    patience: int
    results: Figures


def run_stoker(args: argparse.Namespace, more_flags: list[str], seed: int, folder: Path) -> Run:
    flags = {"interactions": args.ratings, "user_column": USER, "item_column": ITEM, "time_column": TIME}
    flags |= {"output_dir": folder, "seed": seed, "device": "cpu", "num_threads": args.threads, "disable_tqdm": "true"}
    command = [str(args.program), *(f"--{name}={value}" for name, value in flags.items()), *more_flags]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        sys.exit(f"stoker-recommend failed:\n{finished.stderr}")
    item_ids, config, settings, state, results = (
        json.loads(next(folder.glob(name)).read_text())
        for name in ("item_ids.json", "config.json", "*/settings.json", "trainer_state.json", "all_results.json")
    )
    arguments = settings["arguments"]
    is_plain = arguments["lr_scheduler_type"] == "linear" and arguments["gradient_accumulation_steps"] == 1
    if not is_plain or config["num_negatives"] or not config["exclude_seen"]:
        sys.exit("the PyTorch side has only a linear schedule, whole batches, a full softmax and seen items left out")
    patience = settings["resume_settings"]["early_stopping_patience"]
    return Run(item_ids["item_ids"], config, arguments, state, patience, results)


def read_histories(path: Path, item_ids: list[str]) -> list[History]:
    """Equal times keep the file's order."""
    number_of = {name: number for number, name in enumerate(item_ids)}
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: (int(row[USER]), int(row[TIME])))
    return [[number_of[row[ITEM]] for row in own] for _, own in itertools.groupby(rows, lambda row: row[USER])]


def padded(rows: list[History], padding: int) -> Tensor:
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=padding)


def to_batch(rows: list[History]) -> Batch:
    return {"item_id": padded(rows, 0), "item_id_length": torch.tensor([len(row) for row in rows])}


def pieces_of(history: History, context: int) -> Iterator[tuple[History, History]]:
    """Inputs and their targets, cut at random as the program cuts them. Each item but the first is a target once."""
    targets = len(history) - 1
    strides = min(math.ceil(targets / context), targets - 1) if targets > context else 0
    shift = random.randrange(targets - strides)
    cuts = [0, *(1 + (shift + number * targets) // strides for number in range(strides)), targets]
    for begin, end in itertools.pairwise(cuts):
        inputs = history[max(end - context, 0) : end]
        yield inputs, [IGNORE_INDEX] * (len(inputs) - (end - begin)) + history[begin + 1 : end + 1]


def training_batches(histories: list[History], context: int, size: int) -> Iterator[Batch]:
    while True:
        pieces = [piece for history in histories if len(history) > 1 for piece in pieces_of(history, context)]
        random.shuffle(pieces)
        for start in range(0, len(pieces), size):
            inputs, targets = zip(*pieces[start : start + size], strict=True)
            yield to_batch(list(inputs)) | {"shift_labels": padded(list(targets), IGNORE_INDEX)}


def evaluate(score: Callable[[Batch], Tensor], histories: list[History], k: int = 10) -> Figures:
    """Ranks each history's last item among all that it has not had."""
    places = []
    for start in range(0, len(histories), 256):
        rows = histories[start : start + 256]
        with torch.no_grad():
            scores = score(to_batch(rows))
        for row, history in enumerate(rows):
            scores[row, history[:-1]] = -math.inf
        labels = torch.tensor([history[-1] for history in rows])
        places.append((scores.topk(k).indices == labels[:, None]).nonzero()[:, 1] + 1)
    hits = torch.cat(places).double()
    gains = {"recall": torch.ones_like(hits), "ndcg": 1 / (hits + 1).log2(), "mrr": 1 / hits}
    return {f"{name}_at_{k}": gain.sum().item() / len(histories) for name, gain in gains.items()}


def make_optimizer(model: NextItem, args: dict[str, Any]) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [{"params": [], "weight_decay": decay} for decay in (args["weight_decay"], 0.0)]
    for name, parameter in model.named_parameters():
        groups[parameter.dim() == 1 or name.endswith("bias")]["params"].append(parameter)
    betas = (args["adam_beta1"], args["adam_beta2"])
    return torch.optim.AdamW(groups, args["learning_rate"], betas, args["adam_epsilon"], fused=True)


def train_in_pytorch(run: Run, train: list[History], validation: list[History]) -> Callable[[Batch], Tensor]:
    """Returns the scores of the model that validated best."""
    args, steps = run.args, run.state["max_steps"]
    random.seed(args["seed"])
    torch.manual_seed(args["seed"])
    sizes = {
        field.name: run.config[field.name] for field in dataclasses.fields(NextItemConfig) if field.name in run.config
    }
    model = NextItem(NextItemConfig(len(run.item_ids), **sizes))
    optimizer = make_optimizer(model, args)
    warmup = args["warmup_steps"] or math.ceil(args["warmup_ratio"] * steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: step / warmup if step < warmup else (steps - step) / max(steps - warmup, 1)
    )
    metric = args["metric_for_best_model"].removeprefix("eval_validation_")
    best, best_weights, waited = -math.inf, {}, 0

    def score(batch: Batch) -> Tensor:
        return model.eval().score_last(batch)[0]

    batches = training_batches(train, model.config.n_positions, args["per_device_train_batch_size"])
    for step, batch in enumerate(itertools.islice(batches, steps), 1):
        model.train()(batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), args["max_grad_norm"] or math.inf)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % run.state["eval_steps"] == 0 or step == steps:
            figure = evaluate(score, validation, int(metric.rpartition("_")[2]))[metric]
            waited += 1
            if figure > best:
                best, best_weights, waited = figure, {n: w.clone() for n, w in model.state_dict().items()}, 0
            if 0 < run.patience <= waited:
                break
    model.load_state_dict(best_weights)
    return score


def measure(ratings: Path, run: Run) -> dict[str, Figures]:
    """Each user's last item is for the test, and the one before for validation. Users with fewer only train."""
    histories = read_histories(ratings, run.item_ids)
    train = [history[:-2] if len(history) >= 3 else history for history in histories]
    test = [history for history in histories if len(history) >= 3]
    count = min(len(test), MOST_VALIDATION_USERS)
    validation = [test[i * len(test) // count][:-1] for i in range(count)]

    counts = torch.tensor(list(itertools.chain(*train))).bincount(minlength=len(run.item_ids))
    popularity = -counts.argsort(descending=True, stable=True).argsort().float()
    baseline = evaluate(lambda batch: popularity.repeat(len(batch["item_id"]), 1), test)
    if any(abs(baseline[name] - run.results[f"eval_popularity_{name}"]) > 1e-6 for name in FIGURES):
        sys.exit("the two popularity baselines differ, so this script no longer splits the ratings as the program does")

    start = time.perf_counter()
    score = train_in_pytorch(run, train, validation)
    seconds = time.perf_counter() - start
    own = {name: run.results[f"eval_{name}"] for name in FIGURES}
    return {
        "Stoker": own | {"seconds": run.results["train_runtime"]},
        "PyTorch": evaluate(score, test) | {"seconds": seconds},
        "Popularity": baseline | {"seconds": 0},
    }


def print_row(model: str, seeds: str, runs: list[Figures]) -> None:
    def cell(name: str, digits: int) -> str:
        values = [run[name] for run in runs]
        spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
        return f"{statistics.mean(values):.{digits}f}{spread}"

    print(f"| {model} | {seeds} | {' | '.join(cell(name, 4) for name in FIGURES)} | {cell('seconds', 0)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--ratings", type=Path, required=True, help=f"a CSV file with {USER}, {ITEM} and {TIME}")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/stoker-recommend")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave each of the program's runs")
    args, more_flags = parser.parse_known_args()
    torch.set_num_threads(args.threads)

    print("| Model | Seed | Recall@10 | NDCG@10 | Seconds of training |\n|---|---|---|---|---|", flush=True)
    by_seed = []
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            run = run_stoker(args, more_flags, seed, (args.keep or Path(scratch)) / f"seed-{seed}")
        by_seed.append(measure(args.ratings, run))
        for model in ("Stoker", "PyTorch"):
            print_row(model, str(seed), [by_seed[-1][model]])
    for model in by_seed[0]:
        print_row(model, "mean", [figures[model] for figures in by_seed])


if __name__ == "__main__":
    main()
