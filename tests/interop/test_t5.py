"""Checks Stoker's T5 against `transformers`. Run it through scripts/test --interop."""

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
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

TOOL = Path(os.environ["STOKER_PROGRAMS"]) / "stoker-interop-t5"
PROMPTS = (Path(__file__).parent / "t5_prompts.txt").read_text(encoding="utf-8").splitlines()
SIZES = {"vocab_size": 24, "d_model": 16, "d_kv": 6, "d_ff": 20, "num_heads": 2, "num_layers": 3}
SIZES |= {"num_decoder_layers": 2, "decoder_start_token_id": 0}


def tiny_model(has_own_head=False, **options):
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**SIZES, **options))
    if has_own_head:
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 4)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    return model.eval()


def tiny_batch(length=9):
    """Padding on either side of the inputs, and labels that are ignored at the start, in the middle and at the end."""
    ids, labels = torch.randint(2, 24, (2, 3, length))
    ids[1, 4:] = ids[2, :3] = 0
    labels[0, 3] = labels[1, 5:] = labels[2, :2] = -100
    return {"input_ids": ids, "attention_mask": ids.ne(0).long(), "labels": labels[:, :-1].contiguous()}


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        torch.manual_seed(0)

    def run_tool(self, source, batch, **task):
        save_file({name: tensor.clone() for name, tensor in batch.items()}, self.folder / "batch")
        command = [TOOL, source, self.folder / "batch", self.folder / "outputs", json.dumps(task)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(result.stderr, "")
        return {name: tensor.clone() for name, tensor in load_file(self.folder / "outputs").items()}

    def compare(self, model, source, batch, tolerance):
        """Logits, loss, attention and gradients, and then the folder that Stoker saves. Returns the logits' error."""
        own = self.run_tool(source, batch, copy=str(self.folder / "copy"))
        output = model(**batch, output_attentions=True)
        output.loss.backward()

        def assert_close(actual, expected, name):
            torch.testing.assert_close(actual, expected, atol=tolerance, rtol=1e-4, msg=lambda text: f"{name}: {text}")

        counted = batch["labels"].ne(-100)
        assert_close(own["logits"][counted], output.logits[counted], "logits")
        assert_close(own["loss"], output.loss, "loss")
        for name in ("encoder_attentions", "decoder_attentions", "cross_attentions"):
            queries = batch["attention_mask"].bool() if name == "encoder_attentions" else counted
            assert_close(
                *(maps.permute(1, 3, 0, 2, 4)[queries] for maps in (own[name], torch.stack(output[name]))), name
            )
        for name, parameter in model.named_parameters():
            assert_close(own[name], parameter.grad, name)

        copy, report = AutoModelForSeq2SeqLM.from_pretrained(self.folder / "copy", output_loading_info=True)
        self.assertFalse(any(report.values()), report)
        with torch.no_grad():
            self.assertTrue(torch.equal(copy(**batch).logits, output.logits))
        return (own["logits"] - output.logits)[counted].abs().max().item()

    def assert_same_tokens(self, model, source, batch, **options):
        expected = model.generate(**batch, **options)[:, 1:]
        # Beam search fills a finished row with the end token where the pad token is 0.
        ended = expected.eq(model.generation_config.eos_token_id).long()
        expected = expected.masked_fill(ended.cumsum(1) - ended > 0, model.generation_config.pad_token_id)
        self.assertEqual(self.run_tool(source, batch, **options)["tokens"].tolist(), expected.tolist())


class TinyModels(Case):
    def check(self, model, batch, **changes):
        source = Path(tempfile.mkdtemp(dir=self.folder))
        model.save_pretrained(source)
        config = json.loads((source / "config.json").read_text()) | changes
        (source / "config.json").write_text(json.dumps({k: v for k, v in config.items() if v is not None}))
        self.compare(model, source, batch, 2e-5)
        return source

    def test_the_original(self):
        self.check(tiny_model(), tiny_batch())

    def test_version_1_1_as_each_release_saves_it(self):
        gated = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
        old = {"tie_word_embeddings": False, "scale_decoder_outputs": None, "dense_act_fn": None, "is_gated_act": None}
        self.check(tiny_model(has_own_head=True, **gated), tiny_batch())
        self.check(tiny_model(has_own_head=True, **gated), tiny_batch(), **old)
        self.check(tiny_model(**gated), tiny_batch())  # Unscaled, and yet tied.

    def test_distances_in_every_bucket(self):
        self.check(tiny_model(), tiny_batch(140))
        odd = {"relative_attention_num_buckets": 11, "relative_attention_max_distance": 40}
        self.check(tiny_model(feed_forward_proj="gated-silu", **odd), tiny_batch(50))

    def test_the_decoders_own_ids_and_mask(self):
        batch = tiny_batch()
        batch["decoder_input_ids"] = torch.randint(2, 24, batch["labels"].shape)
        batch["decoder_attention_mask"] = torch.ones_like(batch["labels"])
        for hidden in (3, 4):  # First where the label is ignored, and then where it counts.
            batch["decoder_attention_mask"][0, hidden] = 0
            self.check(tiny_model(), batch)

    def test_generation_follows_the_saved_settings_and_keeps_them(self):
        model = tiny_model(has_own_head=True, tie_word_embeddings=False)
        settings = {"num_beams": 3, "length_penalty": 2.0, "no_repeat_ngram_size": 2, "repetition_penalty": 1.3}
        model.generation_config.update(**settings, min_length=4)
        batch = tiny_batch()
        source = self.check(model, batch)
        del batch["labels"]
        copy = AutoModelForSeq2SeqLM.from_pretrained(self.folder / "copy")
        for beams in (1, 3):
            for each in (model, copy):
                self.assert_same_tokens(each, source, batch, num_beams=beams, max_new_tokens=12)


class RealModels(Case):
    NAME = "google-t5/t5-small"

    @classmethod
    def setUpClass(cls):
        cls.source = snapshot_download(cls.NAME, allow_patterns=["*.json", "model.safetensors"])
        cls.tokenizer = AutoTokenizer.from_pretrained(cls.source)
        cls.model = AutoModelForSeq2SeqLM.from_pretrained(cls.source)

    def test_logits_and_gradients(self):
        answers = ["Der Zug ist schon wieder zu spät.", "Mach bitte das Fenster zu.", "Ja"]
        batch = self.tokenizer(PROMPTS[:3], text_target=answers, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == self.tokenizer.pad_token_id] = -100
        print(f"\n{self.NAME}: logits differ by {self.compare(self.model, self.source, batch, 2e-4):.1e}")

    def test_fifty_prompts_get_the_same_tokens(self):
        self.assertEqual(len(set(PROMPTS)), 50)
        batch = self.tokenizer(PROMPTS, padding=True, return_tensors="pt")
        for beams in (1, 4):
            with self.subTest(beams=beams):
                self.assert_same_tokens(self.model, self.source, batch, num_beams=beams, max_new_tokens=24)


if __name__ == "__main__":
    unittest.main()
