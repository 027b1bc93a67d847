"""Compiles the sources that a CUDA build has and the ordinary one lacks, and runs clang-tidy on those in C++."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tidy
from compile_commands import ROOT, check_all, read_commands, run

CUDA_BUILD = Path(sys.argv[2])


def compile_all(sources: list[Path]) -> str:
    """To ninja, `source^` is what is made from that source."""
    result = run(["ninja", "-C", CUDA_BUILD, "-k0", *(f"{source}^" for source in sources)])
    return result.stdout + result.stderr if result.returncode != 0 else ""


def main() -> None:
    ordinary = read_commands()
    commands = {source: words for source, words in read_commands(CUDA_BUILD).items() if source not in ordinary}
    # A stub's name begins with "no_", and scripts/test-platforms compiles Windows's sources.
    expected = {path for path in ROOT.glob("src/**/*.cpp") if not path.name.startswith("no_")}
    expected -= set(ROOT.glob("src/runtime/platform/windows/*"))
    if missing := expected - ordinary.keys() - commands.keys():
        sys.exit(f"neither build compiles {', '.join(map(str, sorted(missing)))}")
    in_cpp = sorted(source for source in commands if source.suffix == ".cpp")
    sources = [*ROOT.glob("src/**/*.cu"), *in_cpp]
    print(*(source.relative_to(ROOT) for source in sources), flush=True)
    first = commands[in_cpp[0]]
    flags = (*first, *(word for source in in_cpp for word in commands[source] if word not in first))
    checks: list[Callable[[], str]] = [partial(compile_all, sources)]
    checks.append(partial(tidy.check, tidy.Batch(flags, in_cpp)))
    check_all("compiling and clang-tidy", lambda check: check(), checks)


if __name__ == "__main__":
    main()
