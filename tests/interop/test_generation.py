"""Checks generation against `transformers`, and BLEU against `sacrebleu`. Run it through scripts/test --interop."""

import itertools
import json
import random
import string
import sys
import tempfile
import unittest
from pathlib import Path

import sacrebleu
import torch
import transformers
from test_pretrained import TEXTS, download, run


class GenerationCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def results(self, kind, cases, *more):
        (self.folder / "cases").write_text(json.dumps(cases))
        return json.loads(run("stoker-interop-generation", kind, self.folder / "cases", *more))


class Bleu(GenerationCase):
    def check(self, corpora):
        own = self.results("bleu", [{"predictions": first, "references": second} for first, second in corpora])
        for (predictions, references), score in zip(corpora, own, strict=True):
            expected = sacrebleu.corpus_bleu(predictions, [references], force=True).score
            self.assertAlmostEqual(score, expected, delta=1e-9, msg=(predictions, references))
        return own

    def test_awkward_text(self):
        pairs = [
            ("It costs $3,000.50, or 4-5 times more...", "It costs $ 3,000.50 , or 4 - 5 times less..."),
            ("&quot;Tom &amp;amp; Jerry&quot; &amp;lt;3 <skipped>now", '"Tom &amp; Jerry" <3 now'),
            ("a well-\nknown\nfact, isn't it-\n", "a wellknown fact, isn't it-"),
            ("Où\u00a0est\u202fla\u3000gare\u200b ? Là-bas.À côté", "Où est la gare ? Là-bas . À côté"),
            ("", "nothing was said here"),
            ("nothing was wanted here", ""),
            (" \t", ""),
            ("The Case Differs In Every Word", "the case differs in every word"),
            ("three words only", "three words only"),
        ]
        self.check([([first], [second]) for first, second in pairs] + [tuple(map(list, zip(*pairs, strict=True)))])

    def test_random_text(self):
        spaces = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
        rare = [*spaces, *string.punctuation, "&amp;", "&lt;", "&gt;", "&quot;", "<skipped>", "\0", "\u200b", "😀", "٣"]
        pieces = rare + [*"ab12é.,- \n"] * 8
        rng = random.Random(0)

        def pair():
            reference = rng.choices(pieces, k=rng.randrange(40))
            prediction = [piece if rng.random() < 0.8 else rng.choice([*pieces, "", ""]) for piece in reference]
            return "".join(prediction), "".join(reference)

        corpora = [tuple(map(list, zip(*(pair() for _ in range(1 + i % 3)), strict=True))) for i in range(600)]
        self.assertGreater(sum(0 < score < 99 for score in self.check(corpora)), 400)


class Gpt2(GenerationCase):
    def check(self, source, batch, all_options):
        """Returns the length of each row that was generated."""
        model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
        end = model.config.eos_token_id
        lists = {name: tensor.tolist() for name, tensor in batch.items()}
        lengths = []
        results = self.results("gpt2", [lists | options for options in all_options], source)
        for options, own in zip(all_options, results, strict=True):
            with self.subTest(options):
                output = model.generate(
                    **batch, **options, pad_token_id=end, return_dict_in_generate=True, output_scores=True
                )
                rows = output.sequences[:, batch["input_ids"].size(1) :].tolist()
                expected = [row[: row.index(end) + 1] if end in row else row for row in rows]
                self.assertEqual([row["tokens"] for row in own], expected)
                if options.get("num_beams", 1) > 1:
                    scores = torch.tensor([row["score"] for row in own])
                    torch.testing.assert_close(scores, output.sequences_scores, atol=1e-4, rtol=1e-4)
                lengths += map(len, expected)
        return lengths

    def test_every_option_on_a_tiny_model_that_often_ends(self):
        torch.manual_seed(0)
        size = {"vocab_size": 12, "n_embd": 16, "n_layer": 2, "n_head": 2, "bos_token_id": 1, "eos_token_id": 1}
        config = transformers.GPT2Config(**size, initializer_range=0.3)
        transformers.GPT2LMHeadModel(config).save_pretrained(self.folder / "model")
        ids = torch.randint(2, 12, (24, 3))
        beams = [
            {"num_beams": count, "length_penalty": penalty, "early_stopping": early}
            for count, penalty, early in itertools.product((2, 5), (-0.5, 0.0, 1.0, 2.0), (False, True))
        ]
        rules = [{"min_new_tokens": 4}, {"no_repeat_ngram_size": 2}, {"max_length": 7}, {}]
        rules += [{"repetition_penalty": 1.5}, {"repetition_penalty": 0.7}]
        options = beams + [rule | {"num_beams": count} for rule in rules for count in (1, 4)]
        lengths = self.check(self.folder / "model", {"input_ids": ids, "attention_mask": torch.ones_like(ids)}, options)
        self.assertGreater(len(set(lengths)), 12)

    def test_distilgpt2_on_padded_prompts(self):
        source = download("distilbert/distilgpt2")
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, padding_side="left")
        tokenizer.pad_token = tokenizer.eos_token
        batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
        self.check(source, batch, [{"max_new_tokens": 10}, {"max_new_tokens": 10, "num_beams": 4}])


if __name__ == "__main__":
    unittest.main()
