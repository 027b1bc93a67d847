"""Times stoker-lm as two one-thread ranks under torchrun, against one, at the same batch size a rank."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path


def samples_per_second(program: Path, ranks: int, steps: int) -> float:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--no-python", f"--nproc-per-node={ranks}"]
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "text.txt")
        text.write_text("".join(f"{number} squared is {number**2}\n" for number in range(20_000)))
        settings = {"text": text, "output_dir": folder, "max_steps": steps, "sample_length": 0, "report_to": "none"}
        settings |= {"device": "cpu", "save_strategy": "no"}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([*launcher, str(program), *flags], env=environment, capture_output=True, check=True)
        return float(json.loads(Path(folder, "all_results.json").read_text())["train_samples_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=150)
    options = parser.parse_args()
    ratios = []
    for _ in range(options.rounds):
        one, two = (samples_per_second(options.program, ranks, options.steps) for ranks in (1, 2))
        ratios.append(two / one)
        print(f"one rank {one:.0f} samples/s, two ranks {two:.0f}: {two / one:.2f}x", flush=True)
    print(f"median {statistics.median(ratios):.2f}x, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
