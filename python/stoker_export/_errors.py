"""The package's one exception."""


class ExportError(RuntimeError):
    """The model cannot be exported, or would not train as it does in Python."""
