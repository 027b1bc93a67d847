"""Fine-tunes a BERT on Banking77 in several ways, in turn, and prints a table of size, step time and accuracy."""

import argparse
import csv
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TEXT, LABEL = "text", "category"
MAX_LENGTH = 128
WARMUP_RATIO = 0.1
# stoker-classify's defaults, spelt out so that both libraries are sure to get the same.
RECIPE: dict[str, object] = {
    "learning_rate": 3e-4,
    "num_train_epochs": 3,
    "per_device_train_batch_size": 32,
    "per_device_eval_batch_size": 32,
    "weight_decay": 0.01,
    "seed": 42,
    # Only to keep evaluation and saving out of the step time.
    "eval_strategy": "no",
    "save_strategy": "no",
    "report_to": "none",
    "disable_tqdm": True,
}
ADAPTER_RATE = 2e-3
PEER = "hugging-face"


def variant_name(name: str) -> str:
    if not re.fullmatch(rf"full|lora|bottleneck|svd-[1-9]\d*|{PEER}", name):
        raise argparse.ArgumentTypeError(f"'{name}' is not full, lora, bottleneck, svd-RANK or {PEER}")
    return name


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def train_with_hugging_face(args: argparse.Namespace, folder: Path) -> None:
    import torch
    import transformers

    torch.set_num_threads(args.threads)
    transformers.set_seed(42)
    train, test = (read_rows(args.data / name) for name in ("train.csv", "test.csv"))
    id_of = {label: i for i, label in enumerate(sorted({row[LABEL] for row in train}))}
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    train_samples, test_samples = (
        [{**tokenizer(row[TEXT], truncation=True, max_length=MAX_LENGTH), "labels": id_of[row[LABEL]]} for row in rows]
        for rows in (train, test)
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=len(id_of))
    trainer = transformers.Trainer(
        model=model,
        args=transformers.TrainingArguments(
            output_dir=str(folder),
            use_cpu=True,
            warmup_steps=WARMUP_RATIO,
            train_sampling_strategy="group_by_length",
            **RECIPE,
        ),
        train_dataset=train_samples,
        processing_class=tokenizer,
        compute_metrics=lambda scored: {"accuracy": float((scored.predictions.argmax(1) == scored.label_ids).mean())},
    )
    results = trainer.train().metrics | trainer.evaluate(test_samples)
    results |= {"parameters": model.num_parameters(), "trainable_parameters": model.num_parameters(only_trainable=True)}
    (folder / "all_results.json").write_text(json.dumps(results))
    trainer.save_state()


def stoker_command(args: argparse.Namespace, variant: str, folder: Path) -> list[str]:
    flags = {
        "train": str(args.data / "train.csv"),
        "eval": str(args.data / "test.csv"),
        "text_column": TEXT,
        "label_column": LABEL,
        "model": args.model,
        "max_length": MAX_LENGTH,
        "output_dir": str(folder),
        "device": "cpu",
        "num_threads": args.threads,
        "warmup_ratio": WARMUP_RATIO,
        "group_by_length": True,
        **RECIPE,
    }
    if variant.startswith("svd-"):
        flags["svd_rank"] = variant.removeprefix("svd-")
    elif variant != "full":
        flags |= {"adapter": variant, "learning_rate": ADAPTER_RATE}
    return [str(args.program), *(f"--{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in flags.items())]


def measure(args: argparse.Namespace, variant: str, folder: Path) -> str:
    """A row of the table. The time is the run's own `train_runtime`, without start-up and the final evaluation."""
    peer_command = [sys.executable, *sys.argv, f"--peer-output={folder}"]
    command = peer_command if variant == PEER else stoker_command(args, variant, folder)
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        sys.exit(f"{variant} failed:\n{finished.stderr}")
    results = json.loads((folder / "all_results.json").read_text())
    steps = json.loads((folder / "trainer_state.json").read_text())["global_step"]
    sizes = f"{results['parameters']:,.0f} | {results['trainable_parameters']:,.0f}"
    return f"| {variant} | {sizes} | {1000 * results['train_runtime'] / steps:.0f} | {results['eval_accuracy']:.2%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with train.csv and test.csv")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/bin/stoker-classify")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument(
        "--variants",
        type=variant_name,
        nargs="+",
        default=["full", "lora", "svd-128", "svd-64", PEER],
        help=f"of full, lora, bottleneck, svd-RANK and {PEER}",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave each run's output")
    parser.add_argument("--peer-output", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer_output:
        train_with_hugging_face(args, args.peer_output)
        return

    print(f"{args.model}, {args.threads} threads\n")
    print("| Variant | Parameters | Trainable | ms a step | Test accuracy |\n|---|---|---|---|---|", flush=True)
    for variant in args.variants:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(args, variant, (args.keep or Path(scratch)) / variant), flush=True)


if __name__ == "__main__":
    main()
