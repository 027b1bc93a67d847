"""Trains stoker-seq2seq from scratch to pronounce the words of CMUdict, and prints its scores on held-out words."""

import argparse
import csv
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

HELD_OUT_SHARE = 0.1

Dictionary = dict[str, list[str]]


def read_dictionary(path: Path) -> Dictionary:
    """Each word's different pronunciations, without stress marks. "word(2)" is another one of "word"."""
    dictionary: Dictionary = defaultdict(list)
    for line in path.read_text(encoding="utf-8").splitlines():
        if fields := line.partition("#")[0].split():
            word, phones = re.sub(r"\(\d+\)$", "", fields[0]), re.sub(r"\d", "", " ".join(fields[1:]))
            if phones not in dictionary[word]:
                dictionary[word].append(phones)
    return dictionary


def write_split(dictionary: Dictionary, folder: Path, seed: int) -> None:
    words = sorted(dictionary)
    held_out = set(random.Random(seed).sample(words, round(HELD_OUT_SHARE * len(words))))
    folder.mkdir(parents=True, exist_ok=True)
    for name, is_held_out in (("train.csv", False), ("eval.csv", True)):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            rows = [(word, each) for word in words if (word in held_out) == is_held_out for each in dictionary[word]]
            csv.writer(file).writerows([("word", "phones"), *rows])


def measure(args: argparse.Namespace, more_flags: list[str], folder: Path) -> str:
    """A row of the table. The time is the whole program's, with reading, evaluating and saving."""
    flags = {
        "train": folder / "train.csv",
        "eval": folder / "eval.csv",
        "output_dir": folder / "run",
        "overwrite_output_dir": "true",
        "device": "cpu",
        "num_threads": args.threads,
    }
    start = time.monotonic()
    finished = subprocess.run([args.program, *(f"--{k}={v}" for k, v in flags.items()), *more_flags], check=False)
    minutes = (time.monotonic() - start) / 60
    if finished.returncode != 0:
        sys.exit(f"{args.program} failed with status {finished.returncode}")
    results = json.loads((folder / "run/all_results.json").read_text())
    scores = f"{results['eval_exact_match']:.2%} | {results['eval_token_error_rate']:.2%}"
    return f"| {results['parameters']:,.0f} | {minutes:.1f} | {scores} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the program.", allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="cmudict.dict, or its folder")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/stoker-seq2seq")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--split-seed", type=int, default=0, help="chooses the tenth of the words that is held out")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the split and the run's output")
    args, more_flags = parser.parse_known_args()

    dictionary = read_dictionary(args.data / "cmudict.dict" if args.data.is_dir() else args.data)
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        write_split(dictionary, folder, args.split_seed)
        row = measure(args, more_flags, folder)
    print(f"\n{len(dictionary):,} words, {args.threads} threads\n")
    print(f"| Parameters | Minutes | Words exactly right | Phone error rate |\n|---|---|---|---|\n{row}")


if __name__ == "__main__":
    main()
