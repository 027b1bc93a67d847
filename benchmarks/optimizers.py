"""Trains the Tiny Shakespeare recipe with several optimizers in turn, and prints each one's loss and time."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

MODEL = {"layers": 4, "heads": 4, "width": 128, "context": 64, "dropout": 0, "sample_length": 0}
RECIPE = {"per_device_train_batch_size": 12, "warmup_steps": 100, "adam_beta2": 0.99, "weight_decay": 0.1}
COSINE = {"lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": '{"min_lr_rate": 0.1}'}
CONSTANT = {"lr_scheduler_type": "constant_with_warmup", "lr_scheduler_kwargs": "{}"}


def train(args: argparse.Namespace, run: str) -> dict[str, float]:
    optim, steps, learning_rate = run.split(":")
    schedule = CONSTANT if optim.startswith("schedule_free") else COSINE
    with tempfile.TemporaryDirectory() as folder:
        flags = {**MODEL, **RECIPE, **schedule, "optim": optim, "max_steps": steps, "learning_rate": learning_rate}
        flags |= {"text": args.text, "output_dir": folder, "save_strategy": "no", "eval_strategy": "no"}
        flags |= {"num_threads": args.threads, "seed": args.seed}
        command = [args.program, *(f"--{name}={value}" for name, value in flags.items())]
        subprocess.run(command, check=True, capture_output=True)
        results: dict[str, float] = json.loads(Path(folder, "all_results.json").read_text())
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="OPTIM:STEPS:LEARNING_RATE")
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=42)
    args = parser.parse_args()
    rounds = [{run: train(args, run) for run in args.runs} for _ in range(args.rounds)]
    for run in args.runs:
        seconds = [results[run]["train_runtime"] for results in rounds]
        print(
            f"{run}: eval_loss {rounds[0][run]['eval_loss']:.4f} in {statistics.median(seconds):.1f} s "
            f"({min(seconds):.1f} to {max(seconds):.1f})"
        )


if __name__ == "__main__":
    main()
