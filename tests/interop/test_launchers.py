"""Runs a program as two ranks under the real torchrun."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LM = Path(os.environ["STOKER_PROGRAMS"]) / "stoker-lm"
MODEL = "--layers=1 --heads=2 --width=16 --context=8 --sample_length=0 --device=cpu --logging_steps=1 --max_steps=20"


class Torchrun(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "text").write_text("the cat sat on the mat\n" * 100)

    def command(self, output, batch_size):
        return f"{LM} {MODEL} --text=text --output_dir={output} --per_device_train_batch_size={batch_size}"

    def losses(self, output):
        history = json.loads((self.folder / output / "trainer_state.json").read_text())["log_history"]
        return [entry[key] for entry in history for key in ("loss", "eval_loss") if key in entry]

    def test_two_programs_in_turn_each_match_one_process(self):
        """They share torchrun's store, as the ranks before and after a restart do."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        launcher = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node=2"]
        launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
        for command in (
            [*launcher, "sh", "-c", f"{self.command('first', 6)} && {self.command('second', 6)}"],
            ["sh", "-c", self.command("alone", 12)],
        ):
            result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300, check=False)
            self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(len(self.losses("alone")), 21)
        self.assertEqual(self.losses("first"), self.losses("second"))
        for together, alone in zip(self.losses("first"), self.losses("alone"), strict=True):
            self.assertAlmostEqual(together, alone, delta=1e-5)
