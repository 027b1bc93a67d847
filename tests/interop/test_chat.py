"""Checks stoker-chat's results in `transformers`, `peft` and llama.cpp. Run it through scripts/test --interop."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import gguf
import numpy
import peft
import pyarrow.parquet
import torch
from test_chat_templates import TEMPLATES, turns
from test_families import DECODERS, GROUPED, random_model
from test_pretrained import TEXTS, run
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

LLAMA_CPP = Path(os.environ["STOKER_LLAMA_CPP"])
SPECIAL = ["<unk>", "<s>", "<|im_start|>", "<|im_end|>"]
PROMPT = "I ordered 12345 cards,\n\n2 weeks ago. Zürich's café hasn't one"
CHATS = [
    turns("Hello", "Why?"),
    turns("Why was I charged?", "A new card.", "Twice?", "Two weeks ago."),
    turns("a", "b"),
]


def trained_tokenizer(kind):
    """It has the stages of SmolLM's, Qwen's, Llama 3's or Llama 2's."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=kind == "llama3"))
    alphabet, special = pre_tokenizers.ByteLevel.alphabet(), SPECIAL
    pattern = PRETOKENIZE_REGEX.replace(r"|\p{N}|", r"|\p{N}{1,3}|") if kind == "llama3" else PRETOKENIZE_REGEX
    first = pre_tokenizers.Digits(True) if kind == "smollm" else pre_tokenizers.Split(Regex(pattern), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [first, pre_tokenizers.ByteLevel(False, use_regex=kind == "smollm")]
    )
    tokenizer.decoder = decoders.ByteLevel()
    if kind == "llama2":
        tokenizer.pre_tokenizer, alphabet = pre_tokenizers.Metaspace(prepend_scheme="first"), []
    trainer = trainers.BpeTrainer(
        vocab_size=340, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([*TEXTS, "12345 123 45"] * 3, trainer)
    if kind == "llama2":
        model = json.loads(tokenizer.to_str())["model"]
        vocabulary = model["vocab"] | {f"<0x{byte:02X}>": len(model["vocab"]) + byte for byte in range(256)}
        tokenizer.model = models.BPE(vocabulary, [tuple(pair) for pair in model["merges"]], byte_fallback=True)
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    if kind.startswith("llama"):
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    roles = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "<|im_end|>"}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=TEMPLATES["smollm2"], **roles)


def assistant_loss(model, tokenizer):
    losses = []
    for chat in CHATS:
        ids = torch.tensor(tokenizer.apply_chat_template(chat)["input_ids"])
        each = torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")
        for turn in range(1, len(chat), 2):
            start = len(tokenizer.apply_chat_template(chat[:turn], add_generation_prompt=True)["input_ids"])
            losses += each[start - 1 : ids.tolist().index(tokenizer.eos_token_id, start)].tolist()
    return sum(losses) / len(losses)


class Chat(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(torch.no_grad())

    def save_base(self, kind, model_type, config, dtype=torch.float32):
        tokenizer = trained_tokenizer(kind)
        sizes = GROUPED | {"vocab_size": len(tokenizer) + 5, "eos_token_id": 3, "intermediate_size": 64}
        model = random_model("causal", model_type, **sizes | config).to(dtype)
        model.save_pretrained(self.folder / "base")
        tokenizer.save_pretrained(self.folder / "base")
        return model.float(), tokenizer

    def test_the_merged_model_and_the_adapter_give_the_reported_loss(self):
        base, tokenizer = self.save_base("smollm", "llama", {"tie_word_embeddings": True}, torch.bfloat16)
        chats, output = self.folder / "chats.jsonl", self.folder / "output"
        chats.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in CHATS))
        table = self.folder / "chats.parquet"
        pyarrow.parquet.write_table(
            pyarrow.Table.from_pylist([{"messages": chat, "hash": b"\xff"} for chat in CHATS]), table
        )
        flags = ["--train", chats, "--eval", table, "--learning_rate=0.01", "--output_dir", output, "--adapter=lora"]
        before = assistant_loss(base, tokenizer)
        run("stoker-chat", "--model", self.folder / "base", *flags, "--packing", "--max_length=256")
        loss = json.loads((output / "all_results.json").read_text())["eval_loss"]
        self.assertLess(loss, before - 0.5)
        merged, report = AutoModelForCausalLM.from_pretrained(output, output_loading_info=True)
        self.assertFalse(any(report.values()), report)
        self.assertAlmostEqual(assistant_loss(merged, AutoTokenizer.from_pretrained(output)), loss, places=4)
        adapted = peft.AutoPeftModelForCausalLM.from_pretrained(output / "adapters/final", dtype=torch.float32)
        self.assertAlmostEqual(assistant_loss(adapted, tokenizer), loss, places=4)

    def run_llama_cpp(self, *flags):
        """Returns the prompt's tokens, and the logits after them."""
        path, output = self.folder / "m.gguf", self.folder / "logits"
        run("stoker-chat", "--model", self.folder / "base", "--gguf", path, *flags)
        command = [LLAMA_CPP / "llama-debug", "-m", path, "-p", PROMPT, "-c", "256", "-t", "1", "--save-logits"]
        result = subprocess.run([*command, "--logits-output-dir", output], capture_output=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr[-2000:])
        tokens = numpy.fromfile(output / "llamacpp-m-tokens.bin", numpy.int32).tolist()
        return tokens, torch.from_numpy(numpy.fromfile(output / "llamacpp-m.bin", numpy.float32))

    def test_llama_cpp_gives_the_same_tokens_and_logits(self):
        kinds = ["smollm", "llama2", "llama3", "llama2", "qwen", "qwen"]
        for kind, (model_type, config) in zip(kinds, DECODERS, strict=True):
            with self.subTest(model_type=model_type, tokenizer=kind):
                model, tokenizer = self.save_base(kind, model_type, config | {"sliding_window": None})
                tokens, logits = self.run_llama_cpp()
                self.assertEqual(tokens, tokenizer.encode(PROMPT))
                torch.testing.assert_close(logits, model(torch.tensor([tokens])).logits[0, -1], atol=0.05, rtol=0)

    def test_q8_0_holds_the_blocks_that_the_reference_makes(self):
        model, tokenizer = self.save_base("qwen", "qwen2", {"initializer_range": 0.05})
        tokens, logits = self.run_llama_cpp("--gguf_type", "Q8_0")
        torch.testing.assert_close(logits, model(torch.tensor([tokens])).logits[0, -1], atol=0.05, rtol=0)
        reader = gguf.GGUFReader(self.folder / "m.gguf")
        head = next(tensor for tensor in reader.tensors if tensor.name == "output.weight")
        expected = gguf.quantize(model.lm_head.weight.numpy(), gguf.GGMLQuantizationType.Q8_0)
        self.assertLess((head.data != expected).mean(), 1e-3)  # The two round halves differently.
        self.assertEqual(reader.fields["tokenizer.chat_template"].contents(), tokenizer.chat_template)


if __name__ == "__main__":
    unittest.main()
