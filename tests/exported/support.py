"""What the tests of exported models share. Run them through scripts/test --exported."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

PROGRAMS = Path(os.environ["STOKER_PROGRAMS"])


class WithFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_program(self, name, *arguments):
        command = [PROGRAMS / name, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False, cwd=self.folder, timeout=600)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result
