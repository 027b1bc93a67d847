"""Checks Stoker's Jinja against `transformers`, on the chat templates that `trl` has collected."""

import importlib.util
import itertools
import json
import os
import re
import tempfile
import time
import unittest
from pathlib import Path

import jinja2
from test_tokenizers import ask, byte_tokenizer
from transformers import PreTrainedTokenizerFast

TRL = Path(importlib.util.find_spec("trl").origin).parent
TEMPLATES = {path.stem: path.read_text() for path in sorted(TRL.rglob("*.jinja"))}
ARGUMENTS = {"unit": "°C", "city": 'Zürich "CH"', "days": [1, 2.5], "exact": True, "range": {"to": 3, "from": None}}
PROPERTIES = {
    "unit": {"type": "string", "enum": ["°C", "°F"], "description": "It's the unit."},
    "city": {"type": "string", "description": "Where <b> & when"},
    "days": {"type": "array", "items": {"type": "number"}, "description": "Which days", "default": [1]},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
TOOL = {"type": "function", "function": {"name": "weather", "description": "Looks it up.", "parameters": PARAMETERS}}
CALL = {"type": "function", "id": "call12345", "function": {"name": "weather", "arguments": ARGUMENTS}}


def turns(*texts):
    return [{"role": role, "content": text} for role, text in zip(itertools.cycle(["user", "assistant"]), texts)]


TOOL_USE = [
    *turns("Weather?"),
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": '{"sky": "clear"}', "name": "weather", "tool_call_id": "call12345"},
    {"role": "assistant", "content": "It is clear."},
]
CHATS = [
    {"messages": turns("Hello")},
    {"messages": [{"role": "system", "content": " Be brief.\n"}, *turns(" naïve 中文 😀\n", "\nYes. ", "And?", "No")]},
    {"messages": turns("Why?", "<think>\nHmm.\n</think>\n\nSo.", "Sure?", "<think>Yes.</think>Yes.")},
    {"messages": turns("{{ 1 }} \\n \ufdd0"), "chat_template_kwargs": {"enable_thinking": False}},
    {"messages": TOOL_USE, "tools": [TOOL]},
]


class ChatTemplates(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        os.environ["TZ"] = "UTC"  # A few templates print the date.
        time.tzset()

    def tokenizer_with(self, special_tokens):
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=byte_tokenizer(), bos_token="<s>", eos_token="</s>")
        tokenizer.add_tokens(special_tokens, special_tokens=True)
        tokenizer.save_pretrained(self.folder)
        return tokenizer

    def test_every_template_renders_or_refuses_as_in_python(self):
        tokenizer = self.tokenizer_with([])
        self.assertLessEqual({"llama3", "llama3_1", "qwen2_5", "qwen3", "mistral", "gemma", "gemma3"}, set(TEMPLATES))
        cases = list(itertools.product(TEMPLATES, CHATS, [False, True]))
        requests = [
            {"template": TEMPLATES[name], "chat": json.dumps(chat), "add_generation_prompt": adds}
            for name, chat, adds in cases
        ]
        rendered, faults = set(), []
        for (name, chat, adds), own in zip(cases, ask(self.folder, requests), strict=True):
            options = {"tools": chat.get("tools"), "add_generation_prompt": adds} | chat.get("chat_template_kwargs", {})
            try:
                expected = tokenizer.apply_chat_template(
                    chat["messages"], chat_template=TEMPLATES[name], tokenize=False, **options
                )
                rendered.add(name)
            except (jinja2.TemplateError, TypeError):
                expected = own if isinstance(own, dict) else "an error"
            if own != expected:
                start = max(len(os.path.commonprefix([str(own), expected])) - 30, 0)
                faults.append((name, CHATS.index(chat), str(own)[start : start + 200], expected[start : start + 200]))
        print(f"\n{len(rendered)} of {len(TEMPLATES)} templates rendered, in {len(cases)} cases")
        self.assertEqual(faults[:3], [], f"{len(faults)} differ")
        self.assertGreater(len(rendered), 200)

    def test_the_loss_is_on_each_answer_and_the_token_that_ends_it(self):
        ends = {
            "llama3": "<|eot_id|>",
            "llama3_1": "<|eot_id|>",
            "qwen2_5": "<|im_end|>",
            "qwen3": "<|im_end|>",
            "smollm2": "<|im_end|>",
            "mistral": "</s>",
            "mistral_7b_v0_3": "</s>",
            "tinyllama": "</s>",
            "gemma3": "<end_of_turn>",
            "phi3": "<|end|>",
        }
        messages = [{"role": "system", "content": "One."}, *turns("One.", "One.", "Two.", "Two.")]
        for name, end in ends.items():
            with self.subTest(name):
                tokenizer = self.tokenizer_with(sorted(set(re.findall(r"<\|\w+\|>|<\w+_of_turn>", TEMPLATES[name]))))
                chats = [CHATS[-1]] * (name in ("llama3_1", "qwen2_5", "qwen3")) + [{"messages": messages}]
                answers = ask(self.folder, [{"template": TEMPLATES[name], "chat": json.dumps(chat)} for chat in chats])
                texts = []
                for chat, (ids, labels) in zip(chats, answers, strict=True):
                    options = {"chat_template": TEMPLATES[name], "tools": chat.get("tools")}
                    self.assertEqual(ids, tokenizer.apply_chat_template(chat["messages"], **options)["input_ids"])
                    runs = itertools.groupby(labels, key=lambda label: label != -100)
                    texts += [tokenizer.decode(list(run)).replace(" ", "") for counts, run in runs if counts]
                thought = "<think>\n\n</think>\n\n" * (name == "qwen3")
                self.assertEqual(texts[-2:], [f"One.{end}", f"{thought}Two.{end}"])
                if len(chats) > 1:
                    self.assertRegex(texts[0], rf'^(<tool_call>\n)?{{"name":"weather".*\n?.*{re.escape(end)}$')
                    self.assertEqual(texts[1], f"{thought}Itisclear.{end}")


if __name__ == "__main__":
    unittest.main()
