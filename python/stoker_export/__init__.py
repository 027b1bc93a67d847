"""Exports a PyTorch model, so that Stoker can train it from C++."""

from stoker_export._errors import ExportError
from stoker_export._export import export

__all__ = ["ExportError", "export"]
