"""Checks Stoker's files against the real Python libraries. Run it through scripts/test --interop."""

import io
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import safetensors
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from tensorboard import plugin_util
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata as hparams

PROGRAMS = Path(os.environ["STOKER_PROGRAMS"])
DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.uint16, torch.int16, torch.uint32, torch.int32, torch.uint64),
    *(torch.int64, torch.float8_e4m3fn, torch.float8_e5m2, torch.float16, torch.bfloat16, torch.float32),
    *(torch.float64, torch.complex64),
]
TEXT = "the cat sat on the mat\n" * 40


def run(program, *arguments):
    result = subprocess.run([PROGRAMS / program, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read_events(folder):
    """With nothing purged or sampled, so that a step that is written twice shows twice."""
    keep_all = {"scalars": 0, "histograms": 0, "tensors": 0}
    return EventAccumulator(str(folder), size_guidance=keep_all, purge_orphaned_data=False).Reload()


class WithFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))


class Safetensors(WithFolder):
    def test_every_dtype_goes_both_ways(self):
        tensors = {str(dtype): (torch.arange(6.0).view(2, 3) * 2.5).to(dtype) for dtype in DTYPES}
        tensors |= {"scalar": torch.tensor(-1.5), "empty é": torch.zeros(0, 4)}
        save_file(tensors, self.folder / "python", metadata={"note": "naïve"})
        seen = json.loads(run("stoker-interop", "copy", self.folder / "python", self.folder / "stoker"))
        copied = load_file(self.folder / "stoker")
        self.assertEqual(copied.keys(), tensors.keys())
        for name, tensor in tensors.items():
            values = tensor.to(torch.complex128).real.flatten().tolist()
            self.assertEqual(seen[name], values, name)
            self.assertEqual((copied[name].dtype, copied[name].shape), (tensor.dtype, tensor.shape))
            self.assertEqual(copied[name].to(torch.complex128).real.flatten().tolist(), values, name)
        with safetensors.safe_open(self.folder / "stoker", "pt") as file:
            self.assertEqual(file.metadata(), {"note": "naïve"})


class Events(WithFolder):
    def test_scalars_text_histograms_and_images_read_back(self):
        run("stoker-interop", "events", self.folder)
        events = read_events(self.folder)
        self.assertEqual([(e.step, e.value) for e in events.Scalars("far/step")], [(2**40, 0.25)])

        self.assertEqual(events.SummaryMetadata("note/text_summary").plugin_data.plugin_name, "text")
        shown = plugin_util.markdown_to_safe_html(events.Tensors("note/text_summary")[0].tensor_proto.string_val[0])
        self.assertIn("naïve\n&lt;b&gt;*not bold*&lt;/b&gt;\ufffd", shown)

        spread = events.Histograms("spread")[0].histogram_value
        self.assertEqual((spread.min, spread.max, spread.num, spread.sum), (0, 59, 60, 1770))
        self.assertEqual(spread.bucket, [0] + [2] * 30)
        self.assertEqual(sum(events.Histograms("constant")[0].histogram_value.bucket), 5)
        ramp = Image.open(io.BytesIO(events.Images("ramp")[0].encoded_image_string))
        self.assertEqual(ramp.size, (150, 200))
        self.assertEqual(b"".join(band.tobytes() for band in ramp.split()), bytes(i % 251 for i in range(90_000)))


class TrainedRun(WithFolder):
    def train(self):
        (self.folder / "text").write_text(TEXT)
        output = self.folder / "run"
        size = ["--layers=1", "--width=16", "--context=8", "--max_steps=20", "--learning_rate=0.02"]
        records = ["--logging_steps=1", "--save_steps=10", "--eval_strategy=steps", "--eval_steps=5"]
        paths = ["--text", self.folder / "text", "--output_dir", output, "--resume_from_checkpoint=auto"]
        run("stoker-lm", *size, *records, *paths, "--histogram_steps=10")
        return output

    def test_tensorboard_shows_a_resumed_runs_log_once(self):
        shutil.rmtree(self.train() / "checkpoint-20")
        output = self.train()
        events = read_events(output / "runs")
        log = transformers.TrainerState.load_from_json(output / "trainer_state.json").log_history
        for tag, key in (("train/loss", "loss"), ("train/learning_rate", "learning_rate"), ("eval/loss", "eval_loss")):
            expected = [(entry["step"], torch.tensor(entry[key]).item()) for entry in log if key in entry]
            self.assertEqual([(event.step, event.value) for event in events.Scalars(tag)], expected)
        self.assertEqual([event.step for event in events.Scalars("train/loss")], list(range(1, 21)))
        self.assertEqual([event.step for event in events.Histograms("gradients/transformer.wte.weight")], [10, 20])
        self.assertEqual(json.loads(events.Tensors("args/text_summary")[0].tensor_proto.string_val[0])["max_steps"], 20)
        self.assertEqual(len(EventAccumulator(str(output / "runs")).Reload().Scalars("train/loss")), 20)

    def test_tensorboard_finds_the_hyperparameters(self):
        content = read_events(self.train() / "runs").PluginTagToContent("hparams")[hparams.SESSION_START_INFO_TAG]
        values = hparams.parse_session_start_info_plugin_data(content).hparams
        self.assertEqual((values["learning_rate"].number_value, values["width"].number_value), (0.02, 16))
        self.assertEqual(values["lr_scheduler_type"].string_value, "linear")
        self.assertTrue(values["use_fused_kernels"].bool_value)

    def test_python_loads_the_model_and_gets_the_same_loss(self):
        output = self.train()
        self.assertIn("optimizer/optimizer|0.exp_avg", load_file(output / "checkpoint-10/state.safetensors"))
        model = transformers.GPT2LMHeadModel.from_pretrained(output)
        characters = json.loads((output / "characters.json").read_text())["characters"]
        ids = torch.tensor([characters.index(character) for character in TEXT[len(TEXT) * 9 // 10 :]])
        logits = torch.cat([model(window[None]).logits[0] for window in ids[:-1].split(8)])
        loss = torch.nn.functional.cross_entropy(logits, ids[1:]).item()
        self.assertAlmostEqual(loss, json.loads((output / "all_results.json").read_text())["eval_loss"], places=5)


if __name__ == "__main__":
    unittest.main()
