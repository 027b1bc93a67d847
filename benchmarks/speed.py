"""Times Stoker and its peers in turn on each workload, after checking that they all compute the same."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

# This process imports no torch: a child's peak memory would count its parent's.

Record = dict[str, Any]
USUAL_PEERS = ["hugging_face", "lightning_loop", "by_hand", "libtorch", "stoker_stock", "stoker_bf16"]
# The quickest of a workload's `variants` is the best Python.
COMMON = {"splits": ["train"], "learning_rate": 1e-3, "peers": USUAL_PEERS, "variants": ["eager", "compiled", "onednn"]}
TRANSFORMER = COMMON | {"dropout": 0.0, "epsilon": 1e-5, "warmup_steps": 2}
NETWORK = COMMON | {"learning_rate": 1e-4, "warmup_steps": 3, "variants": ["eager", "compiled"]}
NETWORK |= {"peers": ["by_hand", "stoker_bf16"]}
EXPORTED = {"peers": ["by_hand", "stoker_bf16", "stoker_exported"]}
RESNET = NETWORK | EXPORTED | {"network": "resnet", "shape": [3, 128, 128], "batch_size": 16}
WORKLOADS: dict[str, Record] = {
    "resnet": RESNET | {"steps": 8},
    "vgg": NETWORK | {"network": "vgg", "shape": [3, 32, 32], "batch_size": 64, "steps": 15},
    "policy": NETWORK
    | EXPORTED
    | {
        "network": "policy",
        "shape": [8],
        "batch_size": 64,
        "warmup_steps": 200,
        "steps": 10000,
        "keeps_variants": True,
    },
    "lstm": NETWORK | {"network": "lstm", "shape": [50, 128], "batch_size": 32, "steps": 25, "variants": ["eager"]},
    "resnet_eval": RESNET | {"evaluates": True, "steps": 20},
    "encoder_eval": NETWORK
    | {"network": "encoder", "shape": [64, 256], "batch_size": 32, "evaluates": True, "steps": 15}
    | {"variants": COMMON["variants"]},
    "mlp": COMMON | {"batch_size": 64, "warmup_steps": 100, "steps": 800},
    "gpt": TRANSFORMER
    | {"batch_size": 12, "warmup_steps": 5, "steps": 40, "layers": 4, "heads": 4}
    | {"peers": [*USUAL_PEERS, "stoker_exported"]},
    "bert": TRANSFORMER
    | {"model": "sentence-transformers/all-MiniLM-L6-v2", "learning_rate": 5e-5, "dropout": 0.1, "epsilon": 1e-12}
    | {"batch_size": 32, "steps": 8, "layers": 6, "heads": 12},
    "next_item": TRANSFORMER
    | {
        "splits": ["train", "test"],
        "dropout": 0.2,
        "batch_size": 64,
        "steps": 12,
        "layers": 2,
        "heads": 2,
        "top_k": 10,
    },
    "t5": {"splits": ["test"], "model": "google-t5/t5-small", "learning_rate": 0.0, "batch_size": 8}
    | {"warmup_steps": 1, "steps": 4, "num_beams": 4, "max_length": 64}
    | {"peers": USUAL_PEERS[:3], "variants": ["eager", "prepacked"]},
}
TITLES = {
    "stoker": "Stoker",
    "hugging_face": "Hugging Face",
    "lightning_loop": "Lightning",
    "by_hand": "Best Python",
    "libtorch": "Plain LibTorch",
    "stoker_stock": "Stoker, stock module",
    "stoker_exported": "Stoker, exported model",
    "stoker_bf16": "Stoker, bf16",
}
IN_CPP = ("stoker", "stoker_stock", "stoker_exported", "stoker_bf16", "libtorch")
# Each of these contestants is also compared with the one that differs from it in only one way.
BASELINES = {"stoker_stock": "libtorch", "stoker_exported": "stoker_stock"}
# The hand-written Python gets glibc's nearest thing to a caching allocator.
KEEP_MEMORY = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=8000000000:glibc.malloc.hugetlb=1"
CHECK_STEPS = 4
TOLERANCE = 1e-4
# bf16 has 8 bits, so it is held to the same bound as on a GPU.
BF16_TOLERANCE = 2e-2


def run(name: str, folder: Path, program: Path) -> Record:
    """Runs one contestant in a process of its own."""
    command = [str(program)] if name in IN_CPP else [sys.executable, "-m", "contestants"]
    environment = os.environ | ({"GLIBC_TUNABLES": KEEP_MEMORY} if name.startswith("by_hand") else {})
    report, log = folder / "result.json", folder / "log.txt"
    report.write_text("{}")
    started = time.time()
    with log.open("w") as output:
        child = subprocess.Popen(
            [*command, name, str(folder)], stdout=output, stderr=output, cwd=Path(__file__).parent, env=environment
        )
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{name} failed on {folder.name}:\n{log.read_text()}")
    result: Record = json.loads(report.read_text())
    megabytes = usage.ru_maxrss * 1024 / 1e6
    return result | {"megabytes": megabytes, "start_up": result.get("first_step", started) - started}


def prepare(folder: Path, settings: Record, program: Path) -> Record:
    folder.mkdir()
    path = folder / "settings.json"
    path.write_text(json.dumps(settings | {"all_steps": settings["warmup_steps"] + settings["steps"]}))
    run("prepare", folder, program)
    return dict(json.loads(path.read_text()))


def contestants_for(settings: Record, folder: Path, args: argparse.Namespace) -> list[str]:
    names = ["stoker", *(name for name in settings["peers"] if name in args.peers)]
    if "by_hand" in names:
        variants = [f"by_hand:{variant}" for variant in settings["variants"]]
        if len(variants) > 1 and not settings.get("keeps_variants"):
            seconds = {variant: run(variant, folder, args.program)["seconds"] for variant in variants}
            trials = ", ".join(f"{name} took {each:.2f} s" for name, each in seconds.items())
            print(f"{settings['workload']}: {trials}", flush=True)
            variants = [min(variants, key=seconds.__getitem__)]
        place = names.index("by_hand")
        names[place : place + 1] = variants
    return names


def gaps_between(own: list[float], other: list[float], workload: str) -> list[float]:
    if not own or len(other) != len(own):
        return [math.inf]
    return [abs(a - b) / (1 if workload == "t5" else max(1, abs(a))) for a, b in zip(own, other, strict=True)]


def check(workload: str, names: list[str], folder: Path, program: Path) -> bool:
    """Compares the losses and the first gradient norm, the ranking's scores or the generated tokens with Stoker's."""
    own, *others = results = [run(name, folder, program) for name in names]
    passes = True
    for name, other in zip(names[1:], others, strict=True):
        gaps = gaps_between(own["values"], other["values"], workload)
        if other["grad_norms"]:
            gaps += gaps_between(own["grad_norms"][:1], other["grad_norms"][:1], workload)
        if all(gap <= (BF16_TOLERANCE if name == "stoker_bf16" else TOLERANCE) for gap in gaps):
            print(f"{workload}: {name} agrees within {max(gaps):.1g} on {len(gaps)} values", flush=True)
        else:
            passes = False
            print(f"{workload}: {name} DIFFERS by", *(f"{gap:.2g}" for gap in gaps), flush=True)
    python = [result for name, result in zip(names, results, strict=True) if name.startswith("by_hand")]
    if not passes and python and len(WORKLOADS[workload].get("shape", [])) == 3:
        gaps = gaps_between(python[0]["values"], run("by_hand:planes", folder, program)["values"], workload)
        print(f"{workload}: PyTorch's two image layouts differ by", *(f"{gap:.2g}" for gap in gaps), flush=True)
    return passes


def spread(numbers: Iterable[float]) -> str:
    values = sorted(numbers)
    return f"{statistics.median(values):.2f} ({values[0]:.2f} to {values[-1]:.2f})"


def table_rows(settings: Record, results: dict[str, list[Record]], rates: list[float]) -> list[str]:
    own = results["stoker"]
    # T5's work depends on how much it wrote. This leaves out what beams write after the best one has ended.
    timed_tokens = len(own[0]["values"]) * settings["steps"] / settings["all_steps"]
    flop = settings["flop"] + settings.get("flop_per_token", 0) * timed_tokens
    rows = []
    for name, runs in results.items():
        seconds = [each["seconds"] for each in runs]
        title, _, variant = name.partition(":")
        cells = [
            settings["workload"],
            TITLES[title] + (f" ({variant})" if variant else ""),
            f"{1000 * statistics.median(seconds) / settings['steps']:.4g}",
            spread(theirs / ours["seconds"] for theirs, ours in zip(seconds, own, strict=True))
            if runs is not own
            else "",
            f"{statistics.median(flop / rate / each for rate, each in zip(rates, seconds, strict=True)):.0%}",
            str(math.ceil(max(each["megabytes"] for each in runs))),
            f"{statistics.median(each['start_up'] for each in runs):.1f}",
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return rows


def measure(workload: str, scratch: Path, args: argparse.Namespace) -> tuple[list[str], bool]:
    """Returns the table's rows, and whether the contestants computed the same."""
    given = WORKLOADS[workload] | {"workload": workload, "data": str(args.data.resolve()), "threads": args.threads}
    folder, check_folder = scratch / workload, scratch / f"{workload}-check"
    settings = prepare(folder, given | {"is_check": False}, args.program)
    steps = 1 if workload == "t5" else CHECK_STEPS
    prepare(check_folder, given | {"is_check": True, "dropout": 0.0, "warmup_steps": 1, "steps": steps}, args.program)
    names = contestants_for(settings, folder, args)
    passes = check(workload, names, check_folder, args.program)
    results: dict[str, list[Record]] = {name: [] for name in names}
    rates = []
    for number in range(args.rounds):
        rates.append(run("floor", folder, args.program)["flop_per_second"])
        for name in names[number % len(names) :] + names[: number % len(names)]:
            results[name].append(run(name, folder, args.program))
    rows = table_rows(settings, results, rates)
    print(
        f"{workload}: matrix products reach {spread(rate / 1e9 for rate in rates)} GFLOP/s", *rows, sep="\n", flush=True
    )
    for name, baseline in BASELINES.items():
        if name in results and baseline in results:
            pairs = zip(results[baseline], results[name], strict=True)
            gain = spread(theirs["seconds"] / own["seconds"] for theirs, own in pairs)
            print(f"{workload}: {name} trains {gain} times as fast as {baseline}", flush=True)
    return rows, passes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    needed = "tinyshakespeare/input.txt, banking77/train.csv and test.csv, and movielens/ratings.csv"
    parser.add_argument("--data", type=Path, required=True, help=f"a folder with {needed}")
    parser.add_argument("--program", type=Path, required=True, help="stoker-bench-speed")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=TITLES, default=list(TITLES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measured = {workload: measure(workload, Path(scratch), args) for workload in args.workloads}
    print("\n| Workload | Contestant | ms a step | Time over Stoker's | Floor's share | Peak MB | First step, s |")
    print("|---|---|---|---|---|---|---|", *(row for rows, _ in measured.values() for row in rows), sep="\n")
    if failed := [workload for workload, (_, passes) in measured.items() if not passes]:
        sys.exit(f"The contestants did not compute the same on: {', '.join(failed)}")


if __name__ == "__main__":
    main()
