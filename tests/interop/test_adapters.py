"""Checks LoRA files against peft, both ways, and merged weights against transformers."""

import json
import os
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file

TOOL = Path(os.environ["STOKER_PROGRAMS"]) / "stoker-interop-adapters"
INPUT_IDS = torch.tensor([[3, 9, 4, 17, 28, 1, 0], [5, 5, 12, 2, 29, 7, 8]])
PAIRS = {"input_ids": INPUT_IDS, "decoder_input_ids": INPUT_IDS[:, 2:].clone()}
TOLERANCE = 1e-5


def tiny_model(kind):
    torch.manual_seed(0)
    if kind == "t5":
        config = transformers.T5Config(vocab_size=30, d_model=16, d_kv=6, d_ff=24, num_layers=2, num_heads=2)
        return transformers.T5ForConditionalGeneration(config)
    sizes = {"vocab_size": 30, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"max_position_embeddings": 8, "initializer_range": 0.2}
    if kind == "bert":
        config = transformers.BertConfig(**sizes, intermediate_size=24, num_labels=3)
        return transformers.BertForSequenceClassification(config)
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def logits_of(model):
    with torch.no_grad():
        return model.eval()(**(PAIRS if model.config.is_encoder_decoder else {"input_ids": INPUT_IDS})).logits


def lora(targets, rank=2, alpha=5, modules_to_save=()):
    return {"lora": targets, "rank": rank, "alpha": alpha, "modules_to_save": modules_to_save}


class Adapters(unittest.TestCase):
    def start(self, kind):
        self.kind = kind
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        tiny_model(kind).save_pretrained(self.folder / "base")
        save_file(PAIRS, self.folder / "base/batch.safetensors")

    def run_tool(self, *steps):
        command = [TOOL, self.folder / "base", self.folder, *map(json.dumps, steps)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def stoker_logits(self, *steps):
        result = self.run_tool(*steps)
        self.assertEqual(result.returncode, 0, result.stderr)
        logits = load_file(self.folder / "logits.safetensors")["logits"]
        self.assertGreater((logits - logits_of(tiny_model(self.kind))).abs().max(), 1e-2)
        return logits

    def assert_gives(self, model, logits):
        torch.testing.assert_close(logits_of(model), logits, atol=TOLERANCE, rtol=0)

    def assert_peft_gives(self, logits):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*missing adapter keys")
            self.assert_gives(peft.PeftModel.from_pretrained(tiny_model(self.kind), self.folder / "adapter"), logits)

    def assert_dense_gives(self, logits):
        model_class = type(tiny_model(self.kind))
        model, info = model_class.from_pretrained(self.folder / "dense", output_loading_info=True)
        self.assertFalse(any(info.values()), info)
        self.assert_gives(model, logits)

    def save_from_peft(self, **options):
        model = peft.get_peft_model(tiny_model(self.kind), peft.LoraConfig(**options))
        with torch.no_grad():
            for parameter in model.parameters():
                if parameter.requires_grad:
                    parameter.add_(torch.randn_like(parameter), alpha=0.05)
        model.save_pretrained(self.folder / "from_peft")
        return logits_of(model)

    def test_peft_loads_stokers_lora_and_transformers_the_merged_model(self):
        cases = [
            ("bert", [lora([], modules_to_save=["classifier"])]),
            ("bert", [lora(["embeddings"], 3, 1.5), lora(["layer.1:self_attention"], modules_to_save=["pooler"])]),
            ("gpt2", [lora([])]),
            ("gpt2", [lora(["c_attn"]), lora(["embeddings"], 4, 2)]),
            ("gpt2", [lora(["feed_forward"], modules_to_save=["wte", "ln_f"])]),
            ("t5", [lora([])]),
            ("t5", [lora(["q", "v"]), lora(["shared"], 3, 2)]),
            ("t5", [lora(["cross_attention"], modules_to_save=["shared"])]),
        ]
        for kind, steps in cases:
            with self.subTest(kind=kind, steps=steps):
                self.start(kind)
                logits = self.stoker_logits(*steps)
                self.assert_peft_gives(logits)
                self.assert_dense_gives(logits)
                torch.testing.assert_close(self.stoker_logits({"load": str(self.folder / "adapter")}), logits)

    def test_stoker_loads_pefts_lora_and_saves_it_again(self):
        patterns = {"rank_pattern": {"value": 3}, "alpha_pattern": {r"layer\.1\..*query": 20, "value": 2}}
        cases = [
            ("bert", {"task_type": "SEQ_CLS", "lora_dropout": 0.1}),
            ("bert", {"target_modules": ["query", "value", "word_embeddings"], "use_rslora": True, **patterns}),
            ("bert", {"target_modules": "all-linear", "init_lora_weights": "gaussian"}),
            ("gpt2", {"task_type": "CAUSAL_LM", "fan_in_fan_out": True, "layers_to_transform": [1]}),
            ("gpt2", {"target_modules": ["wte", "wpe", "c_proj"], "fan_in_fan_out": True}),
            ("t5", {"task_type": "SEQ_2_SEQ_LM"}),
            ("t5", {"task_type": "SEQ_2_SEQ_LM", "target_modules": "all-linear"}),
            ("t5", {"target_modules": ["q", "shared"], "modules_to_save": ["final_layer_norm"]}),
        ]
        for kind, options in cases:
            with self.subTest(kind=kind, options=options):
                self.start(kind)
                expected = self.save_from_peft(**options)
                logits = self.stoker_logits({"load": str(self.folder / "from_peft")})
                torch.testing.assert_close(logits, expected, atol=TOLERANCE, rtol=0)
                self.assert_peft_gives(logits)

    def test_what_stoker_cannot_follow_is_refused_by_name(self):
        cases = [
            ("bert", {"use_dora": True}, "use_dora"),
            ("bert", {"bias": "all"}, "bias"),
            ("bert", {"lora_bias": True}, "lora_bias"),
            ("bert", {"init_lora_weights": "pissa"}, "pissa"),
            ("gpt2", {"target_modules": ["lm_head"]}, "lm_head"),
            ("gpt2", {"modules_to_save": ["wte"]}, "modules_to_save"),
            ("gpt2", {"modules_to_save": ["lm_head"]}, "modules_to_save"),
            ("t5", {"target_modules": ["embed_tokens"]}, "decoder.embed_tokens"),
            ("t5", {"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ]
        for kind, options, named in cases:
            with self.subTest(options=options):
                self.start(kind)
                self.save_from_peft(**options)
                result = self.run_tool({"load": str(self.folder / "from_peft")})
                self.assertEqual(result.returncode, 2)
                self.assertIn(named, result.stderr)

    def test_transformers_loads_a_compressed_model_merged_back(self):
        for kind in ("bert", "gpt2", "t5"):
            with self.subTest(kind=kind):
                self.start(kind)
                self.assert_dense_gives(self.stoker_logits({"svd": 4}))
                self.assert_dense_gives(self.stoker_logits({"svd": 4}, lora([])))


if __name__ == "__main__":
    unittest.main()
