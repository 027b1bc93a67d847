"""Fine-tunes SmolLM2 with LoRA to answer Banking77's questions with their intent, in Stoker and in Python.

`speed` times a few steps of each contestant. `quality` trains Stoker and TRL from one adapter, on the same batches.
"""

import argparse
import csv
import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from chat_peers import MODEL, RECIPE, Chat, read_chats

PEERS = Path(__file__).with_name("chat_peers.py")
BATCH = RECIPE["per_device_train_batch_size"]
WARMUP_STEPS = 2
CONTESTANTS = {
    "stoker": "Stoker",
    "trl": "TRL's defaults, in float32",
    "by_hand": "By hand, without padding",
    "shared": "By hand, and the system prompt once",
    "compiled": "The same, compiled",
}


def to_chats(path: Path) -> list[Chat]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [
            [{"role": "user", "content": row["text"].strip()}, {"role": "assistant", "content": row["category"]}]
            for row in csv.DictReader(file)
        ]


def write_chats(path: Path, chats: list[Chat]) -> Path:
    path.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    return path


def grouped_by_length(chats: list[Chat]) -> list[Chat]:
    """This order spares TRL most of its padding."""
    chats = sorted(chats, key=lambda chat: len(chat[0]["content"]))
    batches = [chats[first : first + BATCH] for first in range(0, len(chats), BATCH)]
    random.Random(0).shuffle(batches)
    return [chat for batch in batches for chat in batch]


def run(command: list[Any], log: Path) -> tuple[float, float]:
    """Returns the process's seconds and its peak memory in GB."""
    start = time.perf_counter()
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{log.stem} failed:\n{log.read_text()[-2000:]}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def train(args: argparse.Namespace, name: str, chats: Path, **flags: object) -> dict[str, Any]:
    folder = args.folder / f"{args.what}-{name}"
    if name == "stoker":
        flags |= RECIPE | {"model": MODEL, "train": chats, "adapter": "lora", "load_adapter": args.folder / "start"}
        flags |= {"output_dir": folder, "overwrite_output_dir": True, "num_threads": args.threads, "device": "cpu"}
        command = [args.program, *(f"--{flag}={value}" for flag, value in flags.items())]
    else:
        command = [sys.executable, PEERS, name, args.folder, chats, folder, args.threads]
    seconds, peak = run(command, folder.with_suffix(".log"))
    results: dict[str, Any] = json.loads((folder / "all_results.json").read_text())
    history = json.loads((folder / "trainer_state.json").read_text())["log_history"]
    return results | {"seconds": seconds, "peak": peak, "history": [entry for entry in history if "loss" in entry]}


def step_seconds(entry: dict[str, float]) -> float:
    return sum(value for name, value in entry.items() if name.startswith("step_ms_")) / 1000


def speed(args: argparse.Namespace, chats: list[Chat]) -> None:
    path = write_chats(args.folder / "speed.jsonl", chats[: BATCH * (WARMUP_STEPS + args.steps)])
    print("| Contestant | Seconds a step | Stoker's speed | Peak GB | Last loss |\n|---|---|---|---|---|")
    steps = {}
    for name in args.contestants:
        results = train(args, name, path, test_size=0, logging_steps=1, log_step_times=True)
        history = results["history"]
        steps[name] = statistics.mean(step_seconds(entry) for entry in history[WARMUP_STEPS:])
        ratio = f"{steps[name] / steps['stoker']:.2f}" if "stoker" in steps else ""
        figures = f"{steps[name]:.2f} | {ratio} | {results['peak']:.2f} | {history[-1]['loss']:.4f}"
        print(f"| {CONTESTANTS[name]} | {figures} |", flush=True)


def llama_cpp_answers(args: argparse.Namespace, chats: list[Chat]) -> list[str]:
    """llama.cpp renders the template and tokenizes by itself."""
    answers = []
    for chat in chats:
        command = [args.llama_cpp / "llama-completion", "--model", args.folder / "model.gguf", "--jinja", "--temp", "0"]
        command += ["--single-turn", "--no-display-prompt", "--ctx-size", "256", "--prompt", chat[0]["content"]]
        command += ["--threads", str(args.threads)]
        output = subprocess.run(command, capture_output=True, text=True, check=True, stdin=subprocess.DEVNULL).stdout
        answers.append(output.replace("[end of text]", "").strip())
    return answers


def quality(args: argparse.Namespace, chats: list[Chat]) -> None:
    path = write_chats(args.folder / "train.jsonl", grouped_by_length(chats[: args.chats]))
    test = write_chats(args.folder / "test.jsonl", to_chats(args.data / "test.csv"))
    flags = {"eval": test, "eval_strategy": "no", "answers": args.folder / "answers.jsonl", "max_new_tokens": 24}
    for name in args.contestants:
        results = train(args, name.replace("trl", "trl_tuned"), path, gguf=args.folder / "model.gguf", **flags)
        minutes = f"{results['train_runtime'] / 60:.1f} minutes of training, {results['seconds'] / 60:.1f} in all"
        print(f"{name}: exact match {results['eval_exact_match']:.2%}, {minutes}", flush=True)
    if "stoker" in args.contestants:
        answers = [json.loads(line)["answer"] for line in (args.folder / "answers.jsonl").read_text().splitlines()]
        own = answers[::40]
        theirs = llama_cpp_answers(args, read_chats(test)[::40])
        print(f"llama.cpp gives the same answer to {sum(map(str.__eq__, own, theirs))} of {len(own)} questions")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "quality"])
    parser.add_argument("--data", type=Path, required=True, help="the folder with Banking77's train.csv and test.csv")
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--llama-cpp", type=Path, required=True, help="the folder with llama.cpp's programs")
    parser.add_argument("--folder", type=Path, default=Path("runs/chat-benchmark"))
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS)
    parser.add_argument("--steps", type=int, default=10, help="the timed steps of speed")
    parser.add_argument("--chats", type=int, default=4800, help="the training chats of quality")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    args.contestants = args.contestants or (list(CONTESTANTS) if args.what == "speed" else ["stoker", "trl"])
    args.folder.mkdir(parents=True, exist_ok=True)
    if not (args.folder / "start").exists():
        run([sys.executable, PEERS, "start", args.folder, "", "", 1], args.folder / "start.log")
    chats = to_chats(args.data / "train.csv")
    random.Random(0).shuffle(chats)
    (speed if args.what == "speed" else quality)(args, chats)


if __name__ == "__main__":
    main()
