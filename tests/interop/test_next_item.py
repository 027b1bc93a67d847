"""Checks the next-item model against its PyTorch peer in benchmarks/. Run it through scripts/test --interop."""

import json
import os
import runpy
import subprocess
import tempfile
import unittest
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

TOOL = Path(os.environ["STOKER_PROGRAMS"]) / "stoker-interop-next_item"
PEER = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/next_item_model.py"))
ITEMS, TOP_K = 300, 10
SIZES = {"d_model": 24, "n_head": 3, "n_positions": 7, "dropout": 0.0, "label_smoothing": 0.1}
SIDE_FEATURES = [("kind", True, 5), ("time", True, 0), ("country", False, 3), ("age", False, 0)]


def merlin_feature(name, is_list, cardinality, *tags):
    tags = [*tags, "categorical" if cardinality else "continuous", *(["list"] if is_list else [])]
    return {"name": name, "annotation": {"tag": tags}} | (
        {"intDomain": {"max": cardinality - 1}} if cardinality else {}
    )


def random_batch():
    lengths = torch.tensor([12, 8, 5, 2, 1])
    times = 1.7e9 + torch.rand(5, 12, dtype=torch.float64).cumsum(1) * 100
    times[0, 8] = torch.nan
    return {
        "item_id": torch.randint(ITEMS, (5, 12)),
        "item_id_length": lengths,
        "kind": torch.randint(5, (5, 12)),
        "time": times,
        "country": torch.randint(3, (5,)),
        "age": torch.randn(5) * 50,
    }


class NextItemTest(unittest.TestCase):
    def run_in_stoker(self, model, batch):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        features = [merlin_feature("item_id", True, ITEMS, "item_id"), *(merlin_feature(*f) for f in SIDE_FEATURES)]
        config = {"model_type": "next_item", "schema": {"feature": features}, "top_k": TOP_K, **SIZES}
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "item_ids.json").write_text('{"item_ids": []}')
        save_file(model.state_dict(), folder / "model.safetensors")
        save_file(batch, folder / "batch")
        command = [TOOL, folder, folder / "batch", folder / "outputs"]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(finished.returncode, 0, finished.stderr)
        return load_file(folder / "outputs")

    def test_the_same_weights_give_the_same_ranking_losses_and_gradients(self):
        torch.manual_seed(0)
        side_features = tuple(PEER["SideFeature"](*feature) for feature in SIDE_FEATURES)
        model = PEER["NextItem"](PEER["NextItemConfig"](ITEMS, side_features=side_features, **SIZES))
        for parameter in model.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        batch = random_batch()
        own = self.run_in_stoker(model, batch)

        scores, labels = model.score_last(batch)
        best = scores[:-1].topk(TOP_K)  # The last row is too short to rank for.
        self.assertEqual(own.pop("labels").tolist(), labels.tolist())
        self.assertEqual(own.pop("ids")[:-1].tolist(), best.indices.tolist())
        torch.testing.assert_close(own.pop("scores")[:-1], best.values, atol=1e-4, rtol=0)

        loss = model(batch)
        loss.backward()
        expected = {"loss": loss, "eval_loss": torch.nn.functional.cross_entropy(scores, labels)}
        expected |= {name: parameter.grad for name, parameter in model.named_parameters()}
        torch.testing.assert_close(own, expected, atol=1e-4, rtol=0)
