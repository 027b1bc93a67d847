"""Writes both graphs into one archive, which `torch.export.load` reads as the graph for evaluation."""

import collections
import json
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

_CONSTANTS = "data/constants/"


def save_archive(evaluation: ExportedProgram, training: ExportedProgram, path: Path) -> None:
    """Replaces an older file only once the new one is complete."""
    for program in (evaluation, training):
        _forget_source(program)
        _register_named_tuples(program)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
        whole, other = Path(folder, "model.pt2"), Path(folder, "training.pt2")
        torch.export.save(evaluation, whole)
        torch.export.save(training, other)
        with zipfile.ZipFile(whole, "a") as target, zipfile.ZipFile(other) as source:
            _add_training_graph(target, source)
        os.replace(whole, path)


def _forget_source(program: ExportedProgram) -> None:
    """The stack traces are most of a graph's size, and would ship the user's paths and code with the model."""
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)


def _register_named_tuples(program: ExportedProgram) -> None:
    """PyTorch saves only a named tuple that has been given a name for that."""
    waiting = [program.call_spec.in_spec, program.call_spec.out_spec]
    while waiting:
        spec = waiting.pop()
        waiting += spec.children()
        if spec.type is collections.namedtuple and spec.context not in pytree.SUPPORTED_SERIALIZED_TYPES:
            name = f"{spec.context.__module__}.{spec.context.__qualname__}"
            pytree._register_namedtuple(spec.context, serialized_type_name=name)


def _add_training_graph(target: zipfile.ZipFile, source: zipfile.ZipFile) -> None:
    into, out_of = (archive.namelist()[0].partition("/")[0] + "/" for archive in (target, source))
    config = json.loads(source.read(f"{out_of}{_CONSTANTS}model_constants_config.json"))
    for name in sorted({entry["path_name"] for entry in config["config"].values()}):
        copy = target.open(f"{into}{_CONSTANTS}training_{name}", "w", force_zip64=True)
        with copy, source.open(f"{out_of}{_CONSTANTS}{name}") as original:
            shutil.copyfileobj(original, copy)
    for entry in config["config"].values():
        entry["path_name"] = f"training_{entry['path_name']}"
    target.writestr(f"{into}extra/stoker/training_constants_config.json", json.dumps(config))
    target.writestr(f"{into}extra/stoker/training.json", source.read(f"{out_of}models/model.json"))
