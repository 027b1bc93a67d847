"""Checks Stoker's BERT and GPT-2 against `transformers`. Run it through scripts/test --interop."""

import csv
import itertools
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

PROGRAMS = Path(os.environ["STOKER_PROGRAMS"])
CLASSES = {"bert": AutoModelForSequenceClassification, "gpt2": AutoModelForCausalLM}
TEXTS = [
    "I ordered a new card two weeks ago, and it still hasn't arrived at my café in Zürich.",
    "Why was I charged twice?",
    "Hello",
]
TOLERANCE = 1e-4


def run(program, *arguments):
    result = subprocess.run([PROGRAMS / program, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def download(name):
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
    return snapshot_download(name, allow_patterns=files)


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(torch.no_grad())
        torch.manual_seed(0)

    def load_whole(self, kind, folder):
        model, report = CLASSES[kind].from_pretrained(folder, output_loading_info=True)
        self.assertFalse(any(report.values()), report)
        return model

    def compare(self, kind, source, batch):
        """The largest differences at real tokens between the two libraries, each of which loads `source` itself."""
        save_file({name: tensor.clone() for name, tensor in batch.items()}, self.folder / "batch")
        run("stoker-interop-pretrained", kind, source, *(self.folder / name for name in ("batch", "outputs", "copy")))
        own = load_file(self.folder / "outputs")

        copy = self.load_whole(kind, self.folder / "copy").state_dict()
        model, report = CLASSES[kind].from_pretrained(source, dtype=torch.float32, output_loading_info=True)
        model.load_state_dict({name: copy[name] for name in report["missing_keys"]}, strict=False)  # A random head.
        for name, weight in model.state_dict().items():
            self.assertTrue(torch.equal(weight, copy[name]), name)

        real = batch["attention_mask"].bool()
        output = model(**batch)
        logits = own["logits"] - output.logits
        model.set_attn_implementation("eager")  # The only one that returns its maps.
        maps = own["attention"] - torch.stack(model(**batch, output_attentions=True).attentions)
        differences = {"logits": logits[real] if kind == "gpt2" else logits, "maps": maps.permute(1, 3, 0, 2, 4)[real]}
        if "labels" in batch:
            differences["loss"] = own["loss"] - output.loss
        largest = {name: difference.abs().max().item() for name, difference in differences.items()}
        self.assertTrue(all(value < TOLERANCE for value in largest.values()), largest)
        return largest


class RealModels(Case):
    def check(self, kind, name, *second_texts):
        source = download(name)
        tokenizer = AutoTokenizer.from_pretrained(source)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        batch = tokenizer(TEXTS, *second_texts, padding=True, return_tensors="pt")
        largest = self.compare(kind, source, batch)
        print(f"\n{name}: logits differ by {largest['logits']:.1e}, and attention maps by {largest['maps']:.1e}")
        saved = AutoTokenizer.from_pretrained(self.folder / "copy")
        self.assertEqual(saved(TEXTS).input_ids, tokenizer(TEXTS).input_ids)

    def test_minilm(self):
        self.check("bert", "sentence-transformers/all-MiniLM-L6-v2")

    def test_bert_on_pairs(self):
        self.check("bert", "google-bert/bert-base-uncased", ["It is late.", "Once was enough for me.", "Goodbye"])

    def test_distilgpt2(self):
        self.check("gpt2", "distilbert/distilgpt2")


class TinyModels(Case):
    def save_in_half_precision_shards(self, model):
        source = Path(tempfile.mkdtemp(dir=self.folder))
        model.to(torch.bfloat16).save_pretrained(source, max_shard_size="2KB")
        self.assertGreater(len(list(source.glob("*.safetensors"))), 1)
        return source

    def test_each_problem_type_has_the_same_loss(self):
        ids = torch.tensor([[2, 5, 6, 7, 3], [2, 9, 3, 0, 0]])
        size = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
        for options, labels in [
            ({"num_labels": 3}, torch.tensor([2, 0])),
            ({"num_labels": 3, "hidden_act": "relu"}, torch.tensor([[1.0, 0, 1], [0, 0, 1]])),
            ({"num_labels": 1, "hidden_act": "gelu_fast"}, torch.tensor([0.5, -2.0])),
            ({"num_labels": 2, "hidden_act": "swish", "problem_type": "regression"}, torch.randn(2, 2)),
        ]:
            with self.subTest(options):
                config = transformers.BertConfig(**size, intermediate_size=12, initializer_range=0.5, **options)
                source = self.save_in_half_precision_shards(transformers.BertForSequenceClassification(config))
                self.compare("bert", source, {"input_ids": ids, "attention_mask": ids.ne(0).long(), "labels": labels})

    def test_gpt2_with_other_options_and_padding_on_the_left(self):
        size = {"vocab_size": 20, "n_embd": 8, "n_layer": 2, "n_head": 2, "bos_token_id": 1, "eos_token_id": 2}
        config = transformers.GPT2Config(**size, n_inner=12, activation_function="gelu", initializer_range=0.5)
        source = self.save_in_half_precision_shards(transformers.GPT2LMHeadModel(config))
        ids = torch.tensor([[1, 5, 6, 7, 2], [0, 0, 1, 9, 2]])
        mask = ids.ne(0).long()
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        self.compare("gpt2", source, {"input_ids": ids, "attention_mask": mask, "position_ids": positions})
        self.assertEqual(transformers.AutoConfig.from_pretrained(self.folder / "copy").eos_token_id, 2)


class FineTuned(Case):
    def write_table(self, name, openings):
        topics = {
            "food": ["soup", "bread", "cheese"],
            "météo": ["rain", "snow", "wind"],
            "cars": ["van", "taxi", "bus"],
        }
        rows = [(f"{a} {word}", label) for label in topics for a, word in itertools.product(openings, topics[label])]
        with (self.folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
        return rows

    def test_python_gets_the_same_accuracy_and_loss_from_a_classifier(self):
        self.write_table("train.csv", ["I like", "Where is the", "Too much"])
        texts, labels = zip(*self.write_table("test.csv", ["Look,", "We had to wait a long time for the"]), strict=True)
        for variant in ([], ["--adapter=lora"], ["--svd_rank=96"]):
            with self.subTest(variant):
                output = Path(tempfile.mkdtemp(dir=self.folder))
                data = ["--train", self.folder / "train.csv", "--eval", self.folder / "test.csv"]
                run("stoker-classify", *data, "--output_dir", output, "--max_steps=4", "--save_strategy=no", *variant)
                model = self.load_whole("bert", output)
                batch = AutoTokenizer.from_pretrained(output)(list(texts), padding=True, return_tensors="pt")
                expected = torch.tensor([model.config.label2id[label] for label in labels])
                result = model(**batch, labels=expected)
                own = json.loads((output / "all_results.json").read_text())
                accuracy = result.logits.argmax(1).eq(expected).double().mean().item()
                print(f"\n{variant}: accuracy {own['eval_accuracy']:.4f} in Stoker, and {accuracy:.4f} in Python")
                self.assertAlmostEqual(accuracy, own["eval_accuracy"])
                self.assertAlmostEqual(result.loss.item(), own["eval_loss"], delta=1e-5)

    def test_python_gets_the_same_loss_from_a_language_model(self):
        text = "The quick brown fox jumps over the lazy dog.\n" * 12
        (self.folder / "text").write_text(text)
        output = self.folder / "output"
        recipe = ["--context=16", "--max_steps=2", "--per_device_train_batch_size=2", "--save_strategy=no"]
        run(
            "stoker-lm",
            "--model=distilbert/distilgpt2",
            "--text",
            self.folder / "text",
            "--output_dir",
            output,
            *recipe,
        )
        ids = AutoTokenizer.from_pretrained(output)(text, return_tensors="pt").input_ids[0]
        ids = ids[len(ids) * 9 // 10 :]
        model = self.load_whole("gpt2", output)
        loss = torch.nn.functional.cross_entropy(model(ids[None, :-1]).logits[0], ids[1:]).item()
        self.assertAlmostEqual(loss, json.loads((output / "all_results.json").read_text())["eval_loss"], delta=1e-4)


if __name__ == "__main__":
    unittest.main()
