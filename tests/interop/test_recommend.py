"""Runs stoker-recommend on sessions that pyarrow writes."""

import csv
import json
import os
import random
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

PROGRAM = Path(os.environ["STOKER_PROGRAMS"]) / "stoker-recommend"
ITEMS = 40
SMALL = ["--layers=1", "--width=32", "--dropout=0", "--learning_rate=0.02", "--per_device_train_batch_size=32"]


def make_sessions(seed, count):
    """Only the side feature tells whether a session goes up or down."""
    rng = random.Random(seed)
    sessions = []
    for number in range(count):
        first, direction = rng.randrange(ITEMS), rng.randrange(2)
        items = [(first + step * (2 * direction - 1)) % ITEMS for step in range(rng.choice([1, 2, 2, 2, 3]))]
        prices = [rng.random() for _ in items]
        sessions.append({"session_id": f"s{seed}-{number}", "item_id": items, "price": prices, "direction": direction})
    return sessions


class Sessions(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, sessions):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(sessions), self.folder / name, row_group_size=50)
        return sessions

    def run_program(self, output, *flags, status=0):
        command = [PROGRAM, f"--output_dir={output}", "--num_threads=1", "--device=cpu", *flags]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, encoding="utf-8", check=False)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr

    def read(self, name):
        return (self.folder / name).read_bytes()

    def results(self, output):
        return json.loads(self.read(f"{output}/all_results.json"))

    def test_side_features_are_learnt_and_the_saved_model_serves(self):
        train = self.write("train/a.parquet", make_sessions(0, 300)) + self.write(
            "train/b.parquet", make_sessions(1, 300)
        )
        held_out = self.write("eval.parquet", make_sessions(2, 100))
        flags = ["--train=train", "--eval=eval.parquet", "--cutoffs=1", "--max_steps=150", *SMALL]
        self.run_program("out", *flags, "--features=price,direction")
        self.assertIn('["direction"] are left out', self.run_program("blind", *flags))
        self.assertGreater(self.results("out")["eval_recall_at_1"], 0.9)
        self.assertLess(self.results("blind")["eval_recall_at_1"], 0.8)

        counts = Counter(item for session in train for item in session["item_id"])
        popular = sorted(counts, key=lambda item: (-counts[item], item))[:10]
        hits = [session["item_id"][-1] in popular for session in held_out if len(session["item_id"]) > 1]
        self.assertAlmostEqual(self.results("out")["eval_popularity_recall_at_10"], sum(hits) / len(hits))

        rows = csv.DictReader(self.read("out/recommendations.csv").decode().splitlines())
        best = {row["user"]: int(row["item"]) for row in rows if row["rank"] == "1"}
        right = [best[s["session_id"]] == (s["item_id"][-1] + 2 * s["direction"] - 1) % ITEMS for s in held_out]
        self.assertGreater(sum(right), 90)

        self.run_program("again", "--model=out", "--eval=eval.parquet")
        self.assertEqual(self.read("again/recommendations.csv"), self.read("out/recommendations.csv"))

    def test_windows_come_in_the_order_of_their_numbers_and_resume_exactly(self):
        for day, name in enumerate(["day2.parquet", "day9/part.parquet", "day10.parquet"]):
            self.write(f"days/{name}", make_sessions(day, 100))
        flags = [
            "--train=days",
            "--incremental=true",
            "--max_steps=6",
            "--save_steps=2",
            "--save_total_limit=none",
            *SMALL,
        ]
        log = self.run_program("whole", *flags)
        self.assertLess(log.index("the next, 'days/day9'"), log.index("the next, 'days/day10.parquet'"))
        for step in [2, 6, 8]:
            self.run_program(step, *flags, f"--resume_from_checkpoint=whole/checkpoint-{step}")
            self.assertEqual(self.read(f"{step}/model.safetensors"), self.read("whole/model.safetensors"))
            self.assertEqual(self.results(step)["eval_mean_ndcg_at_10"], self.results("whole")["eval_mean_ndcg_at_10"])

        self.write("days/day10.parquet", make_sessions(7, 100))
        self.run_program("other", *flags)
        self.assertEqual(self.read("other/model.safetensors"), self.read("whole/model.safetensors"))

    def test_lists_that_were_saved_with_padding_give_what_bare_ones_give(self):
        bare = [s | {"item_id": [item + 1 for item in s["item_id"]], "labels": 1} for s in make_sessions(0, 100)]
        self.write("bare.parquet", bare)
        for row, session in enumerate(bare):
            gap = [0] * (6 - len(session["item_id"]))
            for name in ["item_id", "price"]:
                session[name] = gap + session[name] if row % 2 else session[name] + gap
        self.write("padded.parquet", bare)
        flags = ["--max_steps=4", "--max_sequence_length=2", "--predict_top_k=10", *SMALL]
        self.assertIn("too good", self.run_program("bare", "--train=bare.parquet", "--eval=bare.parquet", *flags))
        flags += ["--train=padded.parquet", "--eval=padded.parquet"]
        self.assertIn("padding_id", self.run_program("padded", *flags, status=2))
        self.run_program("padded", *flags, '--data_loader_engine={"name_": "parquet", "padding_id": 0}')
        for name in ["model.safetensors", "recommendations.csv"]:
            self.assertEqual(self.read(f"padded/{name}"), self.read(f"bare/{name}"))

    def test_bad_sessions_get_a_message(self):
        for sessions, cause in [
            ([{"clicks": [1, 2], "views": [3, 4]}], "--item_column"),
            ([{"item_id": 1}], "--interactions"),
            ([{"item_id": [1]}], "has two items"),
            ([{"item_id": [1, 2145365020]}], "renumber"),
        ]:
            with self.subTest(cause=cause):
                self.write("bad.parquet", sessions)
                self.assertIn(cause, self.run_program("out", "--train=bad.parquet", status=2))
