"""Times a training step of stoker-lm and of the Hugging Face Trainer, in turn, on the same GPT and recipe."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers

LAYERS, HEADS, WIDTH, CONTEXT = 4, 4, 128, 64
RECIPE: dict[str, object] = {
    "per_device_train_batch_size": 12,
    "learning_rate": 1e-3,
    "lr_scheduler_type": "cosine_with_min_lr",
    "lr_scheduler_kwargs": {"min_lr": 1e-4},
    "warmup_steps": 100,
    "adam_beta2": 0.99,
    "weight_decay": 0.1,
    "logging_strategy": "no",
    "save_strategy": "no",
    "report_to": "none",
    "disable_tqdm": True,
}


def train_with_hugging_face(text_path: Path, steps: int, threads: int, folder: Path) -> None:
    torch.set_num_threads(threads)
    transformers.set_seed(42)
    text = text_path.read_text()
    id_of = {character: i for i, character in enumerate(sorted(set(text)))}
    ids = torch.tensor([id_of[character] for character in text[: len(text) * 9 // 10]])
    config = transformers.GPT2Config(
        vocab_size=len(id_of),
        n_positions=CONTEXT,
        n_embd=WIDTH,
        n_layer=LAYERS,
        n_head=HEADS,
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
        bos_token_id=0,
        eos_token_id=0,
    )
    trainer = transformers.Trainer(
        model=transformers.GPT2LMHeadModel(config),
        args=transformers.TrainingArguments(output_dir=str(folder), max_steps=steps, use_cpu=True, **RECIPE),
        train_dataset=[{"input_ids": row, "labels": row} for row in ids.unfold(0, CONTEXT, CONTEXT)],
    )
    (folder / "all_results.json").write_text(json.dumps(trainer.train().metrics))


def stoker_command(program: Path, text_path: Path, steps: int, threads: int, folder: Path) -> list[str]:
    size = {"layers": LAYERS, "heads": HEADS, "width": WIDTH, "context": CONTEXT, "dropout": 0, "sample_length": 0}
    run = {"text": str(text_path), "max_steps": steps, "num_threads": threads, "output_dir": str(folder)}
    flags = {**size, **run, **RECIPE}
    return [str(program), *(f"--{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in flags.items())]


def milliseconds_per_step(command: list[str], steps: int, folder: Path) -> float:
    """By the run's own `train_runtime`, which leaves out start-up and the final evaluation."""
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{finished.stderr}")
    return 1000 * float(json.loads((folder / "all_results.json").read_text())["train_runtime"]) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="such as Tiny Shakespeare")
    parser.add_argument("--program", type=Path, help="stoker-lm")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--peer-output", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer_output:
        train_with_hugging_face(args.text, args.steps, args.threads, args.peer_output)
        return

    ratios = []
    for number in range(1, args.rounds + 1):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            peer_command = [sys.executable, *sys.argv, f"--peer-output={folder}"]
            peer = milliseconds_per_step(peer_command, args.steps, folder)
            own_command = stoker_command(args.program, args.text, args.steps, args.threads, folder)
            own = milliseconds_per_step(own_command, args.steps, folder)
        ratios.append(peer / own)
        print(f"round {number}: Hugging Face {peer:.1f} ms, Stoker {own:.1f} ms, ratio {peer / own:.2f}", flush=True)
    spread = f"from {min(ratios):.2f} to {max(ratios):.2f}"
    print(f"median ratio {statistics.median(ratios):.2f} ({spread}), {args.threads} threads")


if __name__ == "__main__":
    main()
