"""Checks Stoker's tokenizers against `tokenizers` and `transformers`. Run it through scripts/test --interop."""

# ruff: noqa: RUF001 - the texts are meant to hold look-alike characters.

import itertools
import json
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

TOOL = Path(os.environ["STOKER_PROGRAMS"]) / "stoker-interop-tokenizers"
MINILM, BERT, CASED, GPT2 = MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "distilbert/distilgpt2",
]
T5, FLAN = "google-t5/t5-small", "google/flan-t5-small"
ROLES = ["pad", "unk", "bos", "eos", "cls", "sep", "mask"]
TEXTS = [
    *("", " ", "\n", "a", "Hello, World!", "I don't think it's John's; they'LL've gone, do not ask. I'm ' sure ' ?"),
    *("£1,234.50 or 99% of €7e-3 (½ × ²)", "https://example.org/a_b?c=d&e#f", "def f(x):\r\n\treturn x**2  # ok\n\n"),
    *("  two  spaces   ", "a\u00a0b\u2003c\u3000 d\u2028e\x85f\x0bg\x1ch\u180e i", "nul\0bell\a\x7f\ufffd\ufeff\u00ad"),
    *("Café naïve Ångström ẞ ß ǅ ﬁ", "Cafe\u0301 a\u0323\u0307 a\u0307\u0323 \u0301", "İSTANBUL ıi ΟΔΥΣΣΕΥΣ ΐ"),
    *("北京欢迎你。日本語のガギグ、ｶﾞＡ１", "한국어 \u1112\u1161\u11ab", "\U00020000\U0002b820\U0002f800\uf900"),
    *("مَرْحَبًا \u200fשָׁלוֹם\u200e", "हिन्दी தமிழ் ภาษาไทย", "Привет, ёж й", "“quoted” — it’s… «so»¿"),
    *(
        "👩\u200d👩\u200d👧 🇫🇷 ❤\ufe0f 👍🏽 \U0001fae9",
        "\ue000\U0010ffff\u0378 \U000e0041",
        "z\u0351\u036b\u0316\u0334algo",
    ),
    *("[CLS] a[MASK]b [mask] [SEP][PAD] [UNK", "a<|endoftext|> b <|endoftext|><|endoftext", "##ing ## #"),
    *("a" * 100, "a" * 101, "é" * 100, "supercalifragilistic" * 50, " " * 300 + "x", "!" * 77, "1234567890" * 9),
]
T5_TEXTS = [
    *("<extra_id_0>", "The <extra_id_0> in<extra_id_99>a <extra_id_100>", "a</s>b </s> <pad><unk> ", "＜/s＞ ＜unk＞"),
    *("▁", "a▁▁b ▁c", "wait.... no!!!! hahahahah AAAAA -------- 1000000 ____"),
]
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]


def mixtures(parts, count):
    rng = random.Random(0)
    return ["".join(rng.choices(parts, k=rng.randrange(1, 24))) for _ in range(count)]


def ask(folder, requests):
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    result = subprocess.run([TOOL, folder], input=lines.encode(), capture_output=True, check=False)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def download(model):
    for name in ["config.json", "tokenizer_config.json", *["special_tokens_map.json"] * (model == MINILM)]:
        hf_hub_download(model, name)
    return Path(hf_hub_download(model, "tokenizer.json")).parent


def bare_tokenizer(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def byte_tokenizer():
    """With one token a byte, so that the ids show exactly what the normalizer did."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({character: i for i, character in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


class Comparison(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def check(self, folder, requests, expected):
        answers = zip(requests, ask(folder, requests), expected, strict=True)
        self.assertEqual([ascii(answer)[:600] for answer in answers if answer[1] != answer[2]][:3], [])

    def check_against_tokenizers(self, folder, texts):
        tokenizer = bare_tokenizer(folder)
        pairs = [(text, None) for text in texts] + list(itertools.pairwise(texts[:200]))
        for special in (True, False):
            encodings = [tokenizer.encode(*pair, add_special_tokens=special) for pair in pairs]
            requests = [
                {"text": first, "add_special_tokens": special} | ({} if second is None else {"text_pair": second})
                for first, second in pairs
            ]
            self.check(folder, requests, [[each.ids, each.type_ids] for each in encodings])
        rng = random.Random(0)
        rows = [tokenizer.encode(text).ids for text in texts]
        rows += [rng.choices(range(top), k=12) for top in (256, tokenizer.get_vocab_size()) for _ in range(500)]
        requests = [{"ids": ids, "skip": skip} for ids in rows for skip in (True, False)]
        self.check(folder, requests, [tokenizer.decode(each["ids"], each["skip"]) for each in requests])

    def check_offsets(self, folder, tokenizer, texts):
        """Each text may be a list of words. Python counts characters where Stoker counts bytes."""
        expected = []
        for text in texts:
            own = tokenizer.encode(text, is_pretokenized=isinstance(text, list))
            sources = ["" if word is None else text[word] if isinstance(text, list) else text for word in own.word_ids]
            offsets = [
                [len(source[:i].encode()) for i in pair] for source, pair in zip(sources, own.offsets, strict=True)
            ]
            expected.append([own.ids, [-1 if word is None else word for word in own.word_ids], offsets])
        self.check(folder, [{"locate": text} for text in texts], expected)

    def check_against_transformers(self, folder, tokenizer):
        requests = [{"text": text} for text in [*TEXTS, "word " * 1100]]
        requests += [{"text": "word " * 1100, "truncation": True}]
        requests += [
            {"text": "a b c d e f g h"[: 2 * i], "text_pair": "i j k l m n o p"[: 2 * j], "max_length": length}
            for i in range(1, 8)
            for j in range(1, 8)
            for length in (4, 5, 8, 9)
        ]
        outputs = [tokenizer(**{"truncation": "max_length" in r} | r, return_token_type_ids=True) for r in requests]
        self.check(folder, requests, [[each["input_ids"], each["token_type_ids"]] for each in outputs])
        requests = [{"ids": each["input_ids"], "skip": True} for each in outputs]
        self.check(folder, requests, [tokenizer.decode(each["ids"], skip_special_tokens=True) for each in requests])
        facts = {role: getattr(tokenizer, f"{role}_token_id") for role in ROLES}
        self.check(folder, [{}], [facts | {"size": len(tokenizer), "model_max_length": tokenizer.model_max_length}])

    def check_there_and_back(self, folder):
        original = AutoTokenizer.from_pretrained(folder)
        self.check_against_transformers(folder, original)
        saved = self.folder / "saved"
        ask(folder, [{"save": str(saved)}])
        self.check_against_transformers(saved, original)
        self.check_against_transformers(saved, AutoTokenizer.from_pretrained(saved))
        (saved / "config.json").write_bytes((folder / "config.json").read_bytes())
        beside_model = AutoTokenizer.from_pretrained(saved)
        self.check_against_transformers(saved, beside_model)
        self.assertEqual(beside_model("a").keys(), original("a").keys())
        (saved / "config.json").unlink()


class PretrainedModels(Comparison):
    def test_ids_and_text_equal_those_of_tokenizers(self):
        texts = TEXTS + mixtures([*"".join(TEXTS[:-7]), *" ".join(TEXTS[:-7]).split(" ")], 2000)
        for model in MODELS:
            with self.subTest(model):
                self.check_against_tokenizers(download(model), texts)

    def test_settings_equal_those_of_transformers_before_and_after_saving(self):
        for model in MODELS:
            with self.subTest(model):
                self.check_there_and_back(download(model))

    def test_changes_made_in_python_carry_over(self):
        sides = {"truncation_side": "left", "padding_side": "left", "clean_up_tokenization_spaces": True}
        for model, options in [(BERT, {"strip_accents": False}), (GPT2, {"add_prefix_space": True})]:
            with self.subTest(model):
                tokenizer = AutoTokenizer.from_pretrained(download(model), **options, **sides)
                tokenizer.add_special_tokens({"pad_token": "<pad>", "extra_special_tokens": ["example.org"]})
                tokenizer.add_tokens(["Ångström", "two  spaces"])
                tokenizer.save_pretrained(self.folder / model)
                (self.folder / model / "config.json").write_bytes((download(model) / "config.json").read_bytes())
                self.check_there_and_back(self.folder / model)

    def test_the_config_wins_over_tokenizer_json(self):
        for name in ["tokenizer.json", "config.json"]:
            (self.folder / name).write_bytes((download(CASED) / name).read_bytes())
        config = {"do_lower_case": True, "tokenize_chinese_chars": False, "model_max_length": 9, "eos_token": "World"}
        (self.folder / "tokenizer_config.json").write_text(json.dumps(config | {"bos_token": "<new>"}))
        self.check_there_and_back(self.folder)


class NewerModels(Comparison):
    SMOLLM, NER = "HuggingFaceTB/SmolLM2-135M-Instruct", "dslim/bert-base-NER"
    ROBERTA, XLM = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"

    def files_of(self, model):
        return Path(snapshot_download(model, allow_patterns=["*.json", "*.txt"], ignore_patterns=["onnx/*"]))

    def test_ids_words_and_offsets(self):
        texts = [*TEXTS, "a <mask> b<s>", "1.\n\n2.  3", *mixtures(" ".join(TEXTS[:14]).split(" ") + [" "] * 40, 300)]
        for model in (self.SMOLLM, self.ROBERTA, self.XLM, CASED, BERT):
            with self.subTest(model):
                folder = self.files_of(model)
                if model not in MODELS:
                    self.check_against_tokenizers(folder, texts)
                self.check_offsets(folder, bare_tokenizer(folder), texts[:14] + texts[len(TEXTS) :])
                if model != self.SMOLLM:
                    spaced = AutoTokenizer.from_pretrained(folder, add_prefix_space=True).backend_tokenizer
                    self.check_offsets(folder, spaced, [text.split() for text in TEXTS[3:10]])

    def test_settings_and_folders_without_tokenizer_json(self):
        for model, names in [
            (self.NER, ["vocab.txt", "added_tokens.json", "special_tokens_map.json"]),
            (self.ROBERTA, ["vocab.json", "merges.txt"]),
            (GPT2, ["vocab.json", "merges.txt"]),
            (self.XLM, ["tokenizer.json"]),
        ]:
            with self.subTest(model):
                (self.folder / model).mkdir(parents=True)
                for name in [*names, "config.json", "tokenizer_config.json"]:
                    (self.folder / model / name).write_bytes(Path(hf_hub_download(model, name)).read_bytes())
                self.check_against_transformers(self.folder / model, AutoTokenizer.from_pretrained(self.folder / model))

    def test_python_keeps_smollms_digits_in_a_folder_that_stoker_saved(self):
        folder = self.files_of(self.SMOLLM)
        ask(folder, [{"save": str(self.folder)}])
        saved = AutoTokenizer.from_pretrained(self.folder)
        self.assertEqual(saved.encode("a\n\n1."), bare_tokenizer(folder).encode("a\n\n1.").ids)
        self.check_against_transformers(folder, saved)
        self.assertEqual(saved.chat_template, AutoTokenizer.from_pretrained(folder).chat_template)


class T5Models(Comparison):
    def check_texts(self, folder, tokenizer, texts):
        rows = tokenizer(texts)["input_ids"]
        self.check(folder, [{"text": text} for text in texts], [[ids, [0] * len(ids)] for ids in rows])
        rng = random.Random(0)
        rows += [rng.choices(ids, k=9) for ids in (range(12), range(31990, 32128), range(32128)) for _ in range(100)]
        requests = [{"ids": ids, "skip": skip} for ids in rows for skip in (True, False)]
        self.check(folder, requests, [tokenizer.decode(r["ids"], skip_special_tokens=r["skip"]) for r in requests])

    def test_ids_and_text_equal_those_of_transformers_before_and_after_saving(self):
        parts = " ".join(TEXTS[:-7] + T5_TEXTS)
        texts = TEXTS + T5_TEXTS + mixtures([*parts, *parts.split(" ")], 2000)
        for model in (T5, FLAN):
            with self.subTest(model):
                self.check_texts(download(model), AutoTokenizer.from_pretrained(download(model)), texts)
                self.check_there_and_back(download(model))

    def test_either_file_alone_is_enough(self):
        original = AutoTokenizer.from_pretrained(download(FLAN))
        original.save_pretrained(self.folder / "python")
        for name in ("spiece.model", "tokenizer.json"):
            (self.folder / name).mkdir()
            (self.folder / name / name).write_bytes(Path(hf_hub_download(FLAN, name)).read_bytes())
        for name in ("python", "spiece.model", "tokenizer.json"):
            with self.subTest(name):
                saved = self.folder / name / "saved"
                self.check_texts(self.folder / name, original, TEXTS + T5_TEXTS)
                ask(self.folder / name, [{"save": str(saved)}])
                self.check_texts(self.folder / name, AutoTokenizer.from_pretrained(saved), TEXTS + T5_TEXTS)
                self.assertEqual(bare_tokenizer(saved).encode(TEXTS[4]).ids, original.encode(TEXTS[4]))

    def test_a_vocabulary_made_from_texts_loads_in_transformers(self):
        texts = [" ".join(pair) for pair in itertools.combinations(TEXTS[:16], 2)]
        ask(download(T5), [{"learn": texts, "save": str(self.folder)}])
        tokenizer = AutoTokenizer.from_pretrained(self.folder)
        self.assertEqual(tokenizer.tokenize("Hello, Worlds"), ["▁Hello,", "▁", *"Worlds"])
        self.check_texts(self.folder, tokenizer, TEXTS + T5_TEXTS)


class OtherOptions(Comparison):
    def check_saved(self, tokenizer, texts):
        tokenizer.save(str(self.folder / "tokenizer.json"))
        (self.folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
        self.check_against_tokenizers(self.folder, texts)

    def test_added_tokens(self):
        tokenizer = byte_tokenizer()
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.add_special_tokens([AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True), "<l><"])
        tokenizer.add_tokens([AddedToken("ab", single_word=True), "bc", "abc", AddedToken("É中", normalized=False)])
        self.check_saved(tokenizer, mixtures([*"abcAB_1 \t\u2003É中.", "<l>", "<r>", "ab", "É中"], 2000))

    def test_post_processors(self):
        for processor in [
            processors.BertProcessing(("#", 2), ("!", 0)),
            processors.RobertaProcessing(("#", 2), ("!", 0)),
            processors.TemplateProcessing("$A:2 !", "! $B:3 !:1 $A", [("!", 0)]),
        ]:
            tokenizer = byte_tokenizer()
            tokenizer.post_processor = processor
            self.check_saved(tokenizer, TEXTS[:8])

    def test_bpe_options(self):
        vocabulary = {token: i for i, token in enumerate(["?", "a", "b", "aa", "ab", "aab", "bb", "abab", "bab"])}
        vocabulary |= {f"unused{i}": i for i in range(len(vocabulary), 256)}
        merges = [("a", "b"), ("a", "a"), ("ab", "ab"), ("a", "ab"), ("aa", "b"), ("b", "b")]
        for options in [{}, {"unk_token": "?"}, {"unk_token": "?", "fuse_unk": True, "ignore_merges": True}]:
            self.check_saved(Tokenizer(models.BPE(vocabulary, merges, **options)), ["bab", *mixtures("aaabbxé", 500)])

    def test_metaspace_options(self):
        pieces = [("?", 0.0), ("_", -1.0), ("a", -2.0), ("_a", -2.5), ("a_", -1.25), ("__", -1.5), ("aa", -3.0)]
        pieces += [(f"unused{i}", -9.0) for i in range(len(pieces), 256)]
        for scheme, split in itertools.product(("always", "first", "never"), (True, False)):
            tokenizer = Tokenizer(models.Unigram(pieces, 0))
            tokenizer.pre_tokenizer = pre_tokenizers.Metaspace("_", scheme, split)
            tokenizer.decoder = decoders.Metaspace("_", scheme, split)
            self.check_saved(tokenizer, mixtures("aaa  _é", 300))


class EveryStage(Comparison):
    check_saved = OtherOptions.check_saved
    VARIED = TEXTS[:-7] + mixtures([*"".join(TEXTS[:-7]), *"  a1.-"], 200)

    def test_normalizers(self):
        n = normalizers
        simple = [n.NFC(), n.NFD(), n.NFKC(), n.NFKD(), n.Nmt(), n.Lowercase(), n.Strip(), n.Strip(left=False)]
        joined = n.Sequence([n.Prepend("▁"), n.Replace(" ", "▁"), n.NFD(), n.Sequence([n.StripAccents()])])
        for normalizer in [*simple, n.ByteLevel(), n.Replace(Regex(r"\s{2,}|\d$"), "é"), joined]:
            with self.subTest(normalizer):
                tokenizer = byte_tokenizer()
                tokenizer.normalizer = normalizer
                self.check_saved(tokenizer, self.VARIED)

    def test_pre_tokenizers(self):
        p = pre_tokenizers
        behaviors = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
        stages = [p.Whitespace(), p.Digits(), p.CharDelimiterSplit("a"), p.UnicodeScripts(), p.FixedLength(3)]
        stages += [p.Punctuation(behavior) for behavior in behaviors] + [p.Split("a", "removed")]
        stages += [p.Split(Regex(r"\s|\d+"), behavior, invert=True) for behavior in behaviors]
        for stage in stages:
            with self.subTest(stage):
                tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
                tokenizer.pre_tokenizer = stage
                tokenizer.save(str(self.folder / "tokenizer.json"))
                # `tokenizers` knows the scripts of Unicode 9 only.
                known = [text for text in self.VARIED if "\U0001fae9" not in text]
                self.check_offsets(
                    self.folder, tokenizer, known if isinstance(stage, p.UnicodeScripts) else self.VARIED
                )

    def test_what_the_trainers_write(self):
        d, special = decoders, {"special_tokens": ["<unk>", "<pad>"], "vocab_size": 500, "show_progress": False}
        affixes = {"end_of_word_suffix": "</w>", "continuing_subword_prefix": "##"}
        for model, trainer, decoder in [
            (models.BPE(unk_token="<unk>"), trainers.BpeTrainer(**special, **affixes), d.BPEDecoder()),
            (models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer(**special), d.CTC("<pad>", "a")),
            (models.Unigram(), trainers.UnigramTrainer(**special, unk_token="<unk>"), d.Strip("a", 1, 0)),
            (models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer(**special), d.Replace(Regex("^a"), "b")),
        ]:
            with self.subTest(type(model)):
                tokenizer = Tokenizer(model)
                tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Whitespace(), decoder
                tokenizer.train_from_iterator([Path(__file__).read_text().replace("\\", " ")], trainer)
                self.check_saved(tokenizer, TEXTS[:-7])
                self.check_offsets(self.folder, tokenizer, TEXTS[:-7])

    def test_byte_fallback_and_llamas_class(self):
        tokens = ["<unk>", "<s>", "</s>", "▁", "a", "b", "▁a", "ab", *(f"<0x{byte:02X}>" for byte in range(250))]
        vocabulary, merges = {token: i for i, token in enumerate(tokens)}, [("▁", "a"), ("a", "b")]
        texts = mixtures([*"ab é中\n", "<s>"], 200)
        for model in [
            models.Unigram([(token, -1.0) for token in tokens], 0, byte_fallback=True),
            models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True),
        ]:
            tokenizer = Tokenizer(model)
            tokenizer.add_special_tokens(tokens[:3])
            tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
            start = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)])
            tokenizer.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), start])
            steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
            tokenizer.decoder = decoders.Sequence(steps)
            self.check_saved(tokenizer, texts)
        for legacy in (True, False):
            config = {"tokenizer_class": "LlamaTokenizer", "legacy": legacy}
            (self.folder / "tokenizer_config.json").write_text(json.dumps(config))
            rows = AutoTokenizer.from_pretrained(self.folder)(texts)["input_ids"]
            self.check(self.folder, [{"text": text} for text in texts], [[ids, [0] * len(ids)] for ids in rows])


class EveryCodePoint(Comparison):
    def differences(self, tokenizer, pattern):
        """The characters that give other ids when put into `pattern`."""
        tokenizer.save(str(self.folder / "tokenizer.json"))

        def differing(groups):
            texts = ["".join(pattern.replace("@", character) for character in group) for group in groups]
            answers = ask(self.folder, [{"text": text} for text in texts])
            results = zip(groups, answers, tokenizer.encode_batch_fast(texts), strict=True)
            return [group for group, answer, expected in results if answer[0] != expected.ids]

        blocks = differing([CHARACTERS[i : i + 256] for i in range(0, len(CHARACTERS), 256)])
        return {ord(character) for character in differing([character for block in blocks for character in block])}

    def test_bert_normalizer(self):
        tokenizer = byte_tokenizer()
        tokenizer.normalizer = normalizers.BertNormalizer()
        # Between two marks that are kept, the combining class shows too.
        differences = self.differences(tokenizer, "\U0001d16d@\U0001d165a")
        capitals_of_unicode_17 = {0xA7CE, 0xA7D2, 0xA7D4, *range(0x16EA0, 0x16EB9)}
        self.assertEqual(differences - capitals_of_unicode_17, set())

    def test_nfkc_and_accent_stripping(self):
        tokenizer = byte_tokenizer()
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.StripAccents()])
        self.assertEqual(self.differences(tokenizer, "a@\u0301 "), set())

    def test_t5_normalizer(self):
        tokenizer = byte_tokenizer()
        tokenizer.normalizer = bare_tokenizer(download(T5)).normalizer
        # After a character that has a rule, it shows too whether the two are one grapheme.
        marks_of_unicode_17 = {*range(0x1ACF, 0x1ADE), *range(0x1AE0, 0x1AEC)}
        self.assertEqual(self.differences(tokenizer, "@\u0301 ª@ ") - marks_of_unicode_17, set())

    def test_bert_pre_tokenizer(self):
        tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1}))
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        self.assertEqual(self.differences(tokenizer, "a@a "), set())

    def test_byte_level_pre_tokenizer(self):
        # Each of these is a token only where a word ends after it, which tells the class of the next character.
        vocabulary = {"?": 0, "a": 1, "1": 2, "!": 3}
        tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="?"))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        self.assertEqual(self.differences(tokenizer, "a@\n1@\n!@\n"), set())


if __name__ == "__main__":
    unittest.main()
