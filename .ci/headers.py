"""Compiles each public header alone, checks that it is light, and checks that no layer reaches into a later one."""

import re
from pathlib import Path

from compile_commands import BUILD, ROOT, check_all, read_commands, run, without_precompiled_header

PUBLIC = ROOT / "include/stoker"
PLATFORM = ROOT / "src/runtime/platform"
LAYERS = [
    "core",
    "torch_compat",
    "runtime",
    "kernels",
    "io",
    "data",
    "optim",
    "nn",
    "eval",
    "checkpoint",
    "pretrained",
    "train",
    "tabular",
    "hub",
    "mlflow",
    "models",
    "vision",
]
# These public headers sit where users look for them, but src/kernels implements their operations.
OF_KERNELS = {"nn/fused.h", "nn/fused_attention.h", "nn/recompute.h", "nn/token_layout.h", "optim/loss.h"}
SUFFIXES = (".h", ".cpp", ".cuh", ".cu")
NEVER = r"/torch/(torch|all|script)\.h|/spdlog/|/nlohmann/json\.hpp"
OF_A_SYSTEM = r"^#include <((sys|netinet|arpa|mach)/.*|(unistd|fcntl|pthread|dlfcn|iconv|malloc|io|windows)\.h)>"
# Arguments, state and schedules.
WITHOUT_LIBTORCH = {
    "core/training_arguments.h",
    "core/trainer_state.h",
    "core/schema.h",
    "core/stateful.h",
    "io/arguments.h",
    "io/schema.h",
    "optim/scheduler.h",
}
# These define modules, and so cannot do without torch/nn and the ATen.h behind it.
DEFINE_MODULES = (
    "models/",
    "nn/attention.h",
    "nn/attention_capture.h",
    "nn/hooks.h",
    "nn/layer_norm.h",
    "nn/linear.h",
    "stoker.h",
    "vision/classifier.h",
    "vision/inspect.h",
    "vision/vision.h",
)

# Parsing these takes most of the time, so a header that includes one of them anyway gets it precompiled.
BASES = ("torch/nn/module.h", "ATen/core/Tensor.h")

COMMAND = without_precompiled_header(read_commands()[ROOT / "src/core/model.cpp"])
FLAGS = [flag for flag in COMMAND if flag != f"-I{ROOT / 'src'}"]


def precompiled(base: str) -> Path:
    return BUILD / "headers" / f"{Path(base).stem}.pch"


def precompile(base: str) -> str:
    source = precompiled(base).with_suffix(".h")
    source.parent.mkdir(exist_ok=True)
    source.write_text(f"#include <{base}>\n")
    return run([*FLAGS, "-c", "-fpch-instantiate-templates", "-xc++-header", source, "-o", precompiled(base)]).stderr


def check_header(header: Path) -> str:
    name = header.relative_to(PUBLIC).as_posix()
    source = f"#include <stoker/{name}>\n"
    included = run([*FLAGS, "-M", "-xc++", "-"], source).stdout.split()
    bases = [base for base in BASES if any(path.endswith(f"/{base}") for path in included)]
    shortcut: list[str | Path] = ["-include-pch", precompiled(bases[0])] if bases else []
    result = run([*FLAGS, *shortcut, "-Werror", "-fsyntax-only", "-xc++", "-"], source)
    if result.returncode != 0 or not included:
        return f"{name} does not compile alone:\n{result.stderr}"
    forbidden = NEVER
    if not name.startswith(DEFINE_MODULES):
        forbidden += r"|/torch/nn/|/ATen/ATen\.h"
    if name in WITHOUT_LIBTORCH:
        forbidden += r"|/include/(ATen|c10|torch)/"
    heavy = [path for path in included if re.search(forbidden, path)]
    return f"{name} must not include {heavy[0]}" if heavy else ""


def layer_of(name: str, is_public: bool) -> str:
    return "kernels" if is_public and name in OF_KERNELS else name.split("/")[0]


def check_layer(path: Path) -> str:
    is_public = path.is_relative_to(PUBLIC)
    own = layer_of(path.relative_to(PUBLIC if is_public else ROOT / "src").as_posix(), is_public)
    later = LAYERS[LAYERS.index(own) + 1 :]
    includes = re.findall(r'^#include (<stoker/|")([^>"]+)', path.read_text(), re.MULTILINE)
    used = [layer_of(name, opening != '"') for opening, name in includes]
    return "\n".join(f"{path} reaches into the later layer {layer}" for layer in used if layer in later)


def check_portable(path: Path) -> str:
    system = re.search(OF_A_SYSTEM, path.read_text(), re.MULTILINE)
    return f"{path} includes {system[1]}; move that call to src/runtime/platform" if system else ""


if __name__ == "__main__":
    layered = [path for top in (PUBLIC, ROOT / "src") for path in top.glob("*/**/*") if path.suffix in SUFFIXES]
    check_all("files in layers", check_layer, layered)
    portable = [path for path in [*layered, *ROOT.glob("apps/*/*")] if not path.is_relative_to(PLATFORM)]
    check_all("files without system headers", check_portable, portable)
    check_all("precompiled headers", precompile, list(BASES))
    check_all("public headers", check_header, sorted(PUBLIC.rglob("*.h")))
