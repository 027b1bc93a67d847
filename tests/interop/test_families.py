"""Checks the Llama family and the BERT family against `transformers`. Run it through scripts/test --interop."""

import tempfile
import unittest
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from test_pretrained import TEXTS, run
from transformers import AutoConfig, AutoTokenizer

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLASSES = {
    "causal": transformers.AutoModelForCausalLM,
    "sequences": transformers.AutoModelForSequenceClassification,
    "tokens": transformers.AutoModelForTokenClassification,
    "hidden": transformers.AutoModel,
}
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = SIZES | {"num_key_value_heads": 2, "initializer_range": 0.3}
STRETCHED = {"factor": 4.0, "original_max_position_embeddings": 16, "rope_theta": 500.0}
WINDOWED = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
DECODERS = [
    ("llama", {"num_key_value_heads": 4, "attention_bias": True, "mlp_bias": True, "pad_token_id": 3}),
    ("llama", {"tie_word_embeddings": True, "rope_scaling": {"rope_type": "linear", "factor": 3.0}}),
    ("llama", {"rope_scaling": {"rope_type": "llama3", "low_freq_factor": 0.5, "high_freq_factor": 4.0} | STRETCHED}),
    ("mistral", {"sliding_window": 4, "head_dim": 12, "num_key_value_heads": 1}),
    ("qwen2", WINDOWED | {"max_position_embeddings": 64, "rope_scaling": {"rope_type": "yarn"} | STRETCHED}),
    ("qwen3", WINDOWED | {"head_dim": 16, "tie_word_embeddings": True}),
]


def download(name):
    return snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns=["onnx/*"])


def random_model(task, model_type, **config):
    torch.manual_seed(0)
    model = CLASSES[task].from_config(AutoConfig.for_model(model_type, **{"vocab_size": 50} | config))
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model.eval()


def padded_batch(padding=1):
    """The first two rows start alike, which Stoker computes once."""
    ids = torch.randint(2, 50, (3, 14), generator=torch.Generator().manual_seed(1))
    ids[1, :6] = ids[0, :6]
    mask = (torch.arange(14) < torch.tensor([[14], [11], [3]])).long()
    return {"input_ids": ids.masked_fill(mask == 0, padding), "attention_mask": mask}


class Families(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_stoker(self, task, source, batch, *more):
        save_file({name: tensor.clone() for name, tensor in batch.items()}, self.folder / "batch")
        run("stoker-interop-pretrained", task, source, *(self.folder / n for n in ("batch", "out", "copy")), *more)
        return load_file(self.folder / "out")

    def compare(self, task, model, batch):
        """Python loads Stoker's copy, so this checks the saved folder too."""
        model.save_pretrained(self.folder / "model", max_shard_size="30KB")
        own = self.run_stoker(task, self.folder / "model", batch, "gradients")
        copy, report = CLASSES[task].from_pretrained(
            self.folder / "copy", output_loading_info=True, attn_implementation="eager"
        )
        self.assertFalse(any(report.values()), report)
        output = copy(**batch, output_attentions=True)
        output.loss.backward()
        real = batch["attention_mask"].bool()
        kept = slice(None) if task == "sequences" else real
        torch.testing.assert_close(output.logits[kept], model(**batch).logits[kept], atol=1e-4, rtol=0)
        torch.testing.assert_close(own["logits"][kept], output.logits[kept], atol=1e-4, rtol=0)
        maps = [each.permute(1, 3, 0, 2, 4)[real] for each in (own["attention"], torch.stack(output.attentions))]
        torch.testing.assert_close(*maps, atol=1e-4, rtol=0)
        for name, parameter in copy.named_parameters():
            torch.testing.assert_close(own[f"gradient.{name}"], parameter.grad, atol=2e-5, rtol=1e-3, msg=name)
        return own

    def compare_decoder(self, model):
        batch = padded_batch()
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        labels[0, -2:] = labels[1, :4] = -100
        return self.compare("causal", model, batch | {"labels": labels}), batch

    def test_decoders_give_the_same_logits_gradients_and_tokens(self):
        for model_type, config in DECODERS:
            with self.subTest(model_type=model_type, config=config):
                model = random_model("causal", model_type, **GROUPED | config)
                own, batch = self.compare_decoder(model)
                for row, mask, tokens in zip(*batch.values(), own["generated"], strict=True):
                    whole = torch.cat([row[mask.bool()], tokens])
                    self.assertEqual(model(whole[None]).logits[0, -9:-1].argmax(1).tolist(), tokens.tolist())

    def test_dynamic_scaling_beyond_the_models_length(self):
        scaling = {"max_position_embeddings": 8, "rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}
        model = random_model("causal", "llama", **GROUPED | scaling)
        model.save_pretrained(self.folder / "model")
        batch = padded_batch()
        real = batch["attention_mask"].bool()
        own = self.run_stoker("causal", self.folder / "model", batch)
        torch.testing.assert_close(own["logits"][real], model(**batch).logits[real], atol=1e-4, rtol=0)

    def test_encoders_give_the_same_logits_and_gradients(self):
        for model_type, padding in [("bert", 0), ("roberta", 1), ("xlm-roberta", 1), ("distilbert", 0)]:
            sizes = {"dim": 32, "hidden_dim": 48, "n_layers": 2, "n_heads": 4} if model_type == "distilbert" else SIZES
            batch = padded_batch(padding)
            tags = (batch["input_ids"] % 3).masked_fill(batch["attention_mask"] == 0, -100)
            for task, labels in [("sequences", torch.tensor([2, 0, 1])), ("tokens", tags)]:
                with self.subTest(model_type=model_type, task=task):
                    model = random_model(task, model_type, num_labels=3, initializer_range=0.3, **sizes)
                    self.compare(task, model, batch | {"labels": labels})
            real = batch["attention_mask"].bool()
            own = self.run_stoker("hidden", self.folder / "model", batch)["logits"]
            expected = CLASSES["hidden"].from_pretrained(self.folder / "copy")(**batch).last_hidden_state
            torch.testing.assert_close(own[real], expected[real], atol=1e-4, rtol=0)

    def test_real_models(self):
        for task, name in [
            ("causal", SMOLLM),
            ("tokens", "dslim/bert-base-NER"),
            ("sequences", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
        ]:
            with self.subTest(name), torch.no_grad():
                folder = download(name)
                batch = AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
                batch = {field: batch[field] for field in ("input_ids", "attention_mask")}
                kept = slice(None) if task == "sequences" else batch["attention_mask"].bool()
                own = self.run_stoker(task, folder, batch)["logits"][kept]
                expected = CLASSES[task].from_pretrained(folder, dtype=torch.float32)(**batch).logits[kept]
                print(f"\n{name}: logits differ by {(own - expected).abs().max():.1e}")
                torch.testing.assert_close(own, expected, atol=5e-4, rtol=0)
                saved, stored = (load_file(Path(each) / "model.safetensors") for each in (self.folder / "copy", folder))
                self.assertTrue(all(torch.equal(tensor, stored[key]) for key, tensor in saved.items()))

    def test_sentence_embeddings_are_the_normalized_mean(self):
        folder = download("sentence-transformers/all-MiniLM-L6-v2")
        batch = dict(AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt"))
        hidden = CLASSES["hidden"].from_pretrained(folder)(**batch).last_hidden_state
        expected = torch.nn.functional.normalize((hidden * batch["attention_mask"][..., None]).sum(1))
        torch.testing.assert_close(self.run_stoker("embedding", folder, batch)["logits"], expected, atol=1e-5, rtol=0)


if __name__ == "__main__":
    unittest.main()
