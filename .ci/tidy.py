"""Runs clang-tidy on every source file, and on the project's headers through them.

Walking LibTorch's declarations costs ten seconds a run even with the precompiled header. So the files of one folder are
checked as one, and a batch that passed is not checked again until something that it includes changes.
"""

import hashlib
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from compile_commands import BUILD, ROOT, check_all, read_commands, run

CACHE = Path(sys.argv[1])
SETTINGS = [ROOT / ".clang-tidy", ROOT / "environment.yml", ROOT / "cmake/Targets.cmake", Path(__file__).resolve()]


class Batch(NamedTuple):
    command: tuple[str, ...]
    sources: list[Path]


def with_included_files(sources: list[Path]) -> set[Path]:
    found: set[Path] = set()
    waiting = list(sources)
    while waiting:
        path = waiting.pop()
        if path not in found:
            found.add(path)
            for name in re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE):
                candidates = (
                    path.parent / name,
                    *(ROOT / top / name for top in ("include", "src", "tests", "apps")),
                )
                waiting += [candidate for candidate in candidates if candidate.is_file()]
    return found


def fingerprint(batch: Batch) -> str:
    digest = hashlib.sha256(" ".join(batch.command).replace(str(ROOT), "").encode())
    for path in SETTINGS + sorted(with_included_files(batch.sources)):
        digest.update(str(path.relative_to(ROOT)).encode() + path.read_bytes())
    return digest.hexdigest()


def check(batch: Batch) -> str:
    passed = CACHE / fingerprint(batch)
    if passed.exists():
        return ""
    for folder in (CACHE, BUILD / "tidy"):
        folder.mkdir(parents=True, exist_ok=True)
    joined = BUILD / "tidy" / f"{passed.name}.cpp"
    joined.write_text("".join(f'#include "{path}"  // NOLINT(bugprone-suspicious-include)\n' for path in batch.sources))
    own_files = f"^{re.escape(str(ROOT))}/(include|src|tests|apps|examples|benchmarks)/"
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}", f"--header-filter={own_files}"]
    result = run(["clang-tidy", *options, joined, "--", *batch.command[1:]])
    joined.unlink()
    if result.returncode != 0:
        return result.stdout + result.stderr
    passed.touch()
    return ""


def batch_of(source: Path) -> Path:
    """Two programs cannot be joined, since each has a `main`. A layer of the core is joined with its subfolders."""
    if "int main(" in source.read_text():
        return source
    top, layer, *_ = source.relative_to(ROOT).parts
    return ROOT / top / layer if top == "src" and layer not in ("models", "tabular") else source.parent


def main() -> None:
    grouped = defaultdict(list)
    for source, command in sorted(read_commands().items()):
        grouped[command, batch_of(source)].append(source)
    batches = [Batch(command, sources) for (command, _), sources in grouped.items()]
    check_all("clang-tidy batches", check, sorted(batches, key=lambda batch: -len(batch.sources)))


if __name__ == "__main__":
    main()
