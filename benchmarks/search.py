"""Gives Stoker's TPE, Optuna's and random search the same problems and trials, and prints the best values they find."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import optuna
import torch
from safetensors.torch import save_file
from sklearn.datasets import load_digits

Space = dict[str, list[Any]]


def cube(dimensions: int, low: float, high: float) -> Space:
    return {f"x{i}": [low, high, "float"] for i in range(dimensions)}


# Each test function is shifted so that its minimum is 0. No minimum is in the middle of its range.
PROBLEMS: dict[str, Space] = {
    "branin": {"x0": [-5, 10, "float"], "x1": [0, 15, "float"]},
    "rastrigin": cube(3, -3, 7),
    "rosenbrock": cube(4, -5, 10),
    "hartmann": cube(6, 0, 1),
    "styblinski_tang": cube(10, -5, 5),
    "digits": {
        "learning_rate": [1e-5, 1, "log"],
        "weight_decay": [1e-5, 1, "log"],
        "dropout": [0, 0.8, "float"],
        "width": [8, 128, "log int"],
        "per_device_train_batch_size": [4, 64, "log int"],
        "optim": ["adamw", "sgd", "rmsprop"],
    },
}


def ask(program: "subprocess.Popen[str]", **request: object) -> float:
    assert program.stdin and program.stdout
    print(json.dumps(request), file=program.stdin, flush=True)
    return float(program.stdout.readline())


def suggest(trial: optuna.Trial, name: str, values: list[Any]) -> object:
    if isinstance(values[0], str):
        return trial.suggest_categorical(name, values)
    low, high, kind = values
    return (trial.suggest_int if kind == "log int" else trial.suggest_float)(name, low, high, log=kind != "float")


def best_of_optuna(program: "subprocess.Popen[str]", problem: str, seed: int, trials: int) -> float:
    def objective(trial: optuna.Trial) -> float:
        return ask(
            program,
            problem=problem,
            values={name: suggest(trial, name, each) for name, each in PROBLEMS[problem].items()},
        )

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=trials)
    return float(study.best_value)


def compare(program: "subprocess.Popen[str]", problem: str, seeds: range, trials: int) -> str:
    own, chance = (
        [
            ask(program, problem=problem, space=PROBLEMS[problem], sampler=sampler, seed=seed, trials=trials)
            for seed in seeds
        ]
        for sampler in ["tpe", "random"]
    )
    peer = [best_of_optuna(program, problem, seed, trials) for seed in seeds]
    medians = " | ".join(f"{statistics.median(values):.3g}" for values in [own, peer, chance])
    wins = statistics.mean(one < other for one in own for other in peer)
    return f"| {problem} | {len(PROBLEMS[problem])} | {trials} | {medians} | {wins:.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--trials", type=int, nargs="+", default=[30, 100])
    parser.add_argument("--seeds", type=int, default=40)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    inputs, labels = map(torch.tensor, load_digits(return_X_y=True))
    print("| Problem | Dimensions | Trials | Stoker | Optuna | Random | Stoker wins |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        save_file({"inputs": (inputs / 16).float().contiguous(), "labels": labels}, Path(folder) / "digits")
        with subprocess.Popen(
            [args.program, Path(folder) / "digits"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as program:
            for problem in args.problems:
                for trials in args.trials:
                    print(compare(program, problem, range(args.seeds), trials), flush=True)


if __name__ == "__main__":
    main()
