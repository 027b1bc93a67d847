"""Checks that LibTorch's DLLs export each function and variable of theirs that the objects in a build folder use.

It compares qualified names and not signatures, since the objects were compiled with another standard library.
"""

import re
import subprocess
import sys
from pathlib import Path

OF_LIBTORCH = re.compile(r"(at|c10|c10d|caffe2|torch)::|(aoti_)?torch_")


def qualified_name(symbol: str) -> str:
    while (simpler := re.sub(r"<[^<>]*>", "", symbol)) != symbol:
        symbol = simpler
    name = re.search(r"([\w:~]*operator\W+?|[\w:~]+(?:`[^']*')?)(?:\(|$)", symbol.removeprefix("__imp_"))
    return name[1] if name else symbol


def symbols(files: list[Path], kind: str) -> set[str]:
    command = ["llvm-nm", "--just-symbol-name", kind, *map(str, files)]
    return {line.removeprefix("__imp_") for line in subprocess.check_output(command, text=True).split()}


def names(mangled: set[str]) -> set[str]:
    command = ["llvm-undname", "--no-return-type", "--no-variable-type", "--no-calling-convention"]
    # llvm-undname skips a last line that does not end.
    text = "".join(f"{symbol}\n" for symbol in mangled if symbol.startswith("?"))
    lines = subprocess.run(command, input=text, capture_output=True, text=True, check=False).stdout.splitlines()
    return {qualified_name(line) for line in lines if not line.startswith("?")} | mangled


def main() -> None:
    objects = [path for path in Path(sys.argv[1]).rglob("*.obj") if ".dir" in str(path)]
    used = names(symbols(objects, "--undefined-only") - symbols(objects, "--defined-only"))
    imported = set(filter(OF_LIBTORCH.match, used))
    missing = imported - names(symbols([Path(library) for library in sys.argv[2:]], "--defined-only"))
    if missing or not imported:
        sys.exit("LibTorch's DLLs do not export:\n  " + "\n  ".join(sorted(missing)))
    print(f"LibTorch's DLLs export all {len(imported)} names that Stoker takes from them")


if __name__ == "__main__":
    main()
