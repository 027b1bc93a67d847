"""Tags WNUT-17 with examples/entity_tagging.cpp and with the Hugging Face Trainer, and prints each one's entity F1."""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

import transformers
from seqeval.metrics import f1_score

FILES = ["wnut17train.conll", "emerging.test.annotated"]
RECIPE = {"learning_rate": 1e-4, "per_device_train_batch_size": 16, "per_device_eval_batch_size": 64}


def read_conll(path: Path) -> list[list[list[str]]]:
    blocks = re.split(r"\n\s*\n", path.read_text(encoding="utf-8").strip())
    return [[line.split("\t") for line in block.split("\n")] for block in blocks]


def train_with_hugging_face(args: argparse.Namespace, seed: int, folder: str) -> dict[str, float]:
    train, test = (read_conll(args.data / name) for name in FILES)
    labels = sorted({tag for sentence in train + test for _, tag in sentence})
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model, add_prefix_space=True)

    def encode(sentence: list[list[str]]) -> dict[str, list[int]]:
        encoding = tokenizer([word for word, _ in sentence], is_split_into_words=True, truncation=True)
        words = encoding.word_ids()
        is_first = [word is not None and word != before for word, before in zip(words, [None, *words], strict=False)]
        tags = [labels.index(sentence[word][1]) if first else -100 for word, first in zip(words, is_first, strict=True)]
        return {**encoding, "labels": tags}

    def score(scored: transformers.EvalPrediction) -> dict[str, float]:
        def tags(rows: list[list[int]]) -> list[list[str]]:
            return [[labels[i] for i in row[kept]] for row, kept in zip(rows, scored.label_ids >= 0, strict=True)]

        return {"entity_f1": f1_score(tags(scored.label_ids), tags(scored.predictions.argmax(2)))}

    transformers.set_seed(seed)
    settings = {"num_train_epochs": args.epochs, "seed": seed, "save_strategy": "no", "disable_tqdm": True}
    trainer = transformers.Trainer(
        transformers.AutoModelForTokenClassification.from_pretrained(args.model, num_labels=len(labels)),
        transformers.TrainingArguments(folder, use_cpu=True, **RECIPE, **settings),
        transformers.DataCollatorForTokenClassification(tokenizer),
        list(map(encode, train)),
        compute_metrics=score,
    )
    trainer.remove_callback(transformers.PrinterCallback)
    results: dict[str, float] = trainer.train().metrics | trainer.evaluate(list(map(encode, test)))
    return results


def train_with_stoker(args: argparse.Namespace, seed: int, folder: str) -> dict[str, float]:
    flags = RECIPE | {"num_train_epochs": args.epochs, "seed": seed, "output_dir": folder, "save_strategy": "no"}
    command = [args.program, args.model, *(args.data / name for name in FILES)]
    subprocess.run(command + [f"--{flag}={value}" for flag, value in flags.items()], check=True, capture_output=True)
    results: dict[str, float] = json.loads((Path(folder) / "all_results.json").read_text())
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help=f"the folder with {' and '.join(FILES)}")
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seeds", type=int, nargs="+", default=[42])
    args = parser.parse_args()
    for seed in args.seeds:
        for name, train in [("Stoker", train_with_stoker), ("Hugging Face", train_with_hugging_face)]:
            with tempfile.TemporaryDirectory() as folder:
                results = train(args, seed, folder)
            print(
                f"{name}, seed {seed}: entity F1 {results['eval_entity_f1']:.2%}, {results['train_runtime']:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
