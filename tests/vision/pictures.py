"""What this folder's tests share. Run them through scripts/test --vision."""

import numpy
from PIL import Image
from safetensors.torch import load_file
from support import WithFolder


def picture(height=75, width=101, seed=0):
    """Coloured blobs with a little grain, since noise alone would hide a shift and a gradient a swapped axis."""
    generator = numpy.random.default_rng(seed)
    blobs = Image.fromarray(generator.integers(20, 230, (6, 8, 3), dtype="uint8")).resize((width, height))
    return Image.fromarray(
        (numpy.array(blobs) + generator.normal(0, 4, (height, width, 3))).clip(0, 255).astype("uint8")
    )


class WithTool(WithFolder):
    def run_tool(self, command, *arguments):
        self.run_program("stoker-interop-vision", command, "results.safetensors", *arguments)
        return {name: tensor.clone() for name, tensor in load_file(self.folder / "results.safetensors").items()}
