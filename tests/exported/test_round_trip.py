"""Takes a pretrained model that Stoker has no class for from Python to C++, and back to Python and ONNX Runtime."""

import json

import numpy
import onnxruntime
import stoker_export
import torch
import transformers
from safetensors.torch import load_model
from support import WithFolder


def stripes(rows, seed):
    """The class says whether the stripes in the noise run across or down."""
    generator = numpy.random.default_rng(seed)
    labels = numpy.arange(rows) % 2
    wave = numpy.sin(numpy.arange(56) / 2 + generator.uniform(0, 6, (rows, 1)))
    pattern = numpy.where(labels[:, None, None], wave[:, :, None], wave[:, None, :])
    return {
        "pixel_values": (pattern[:, None] + generator.normal(size=(rows, 3, 56, 56))).astype("float32"),
        "labels": labels,
    }


class RoundTrip(WithFolder):
    def test_dinov2(self):
        torch.manual_seed(0)
        model = transformers.AutoModelForImageClassification.from_pretrained("facebook/dinov2-small", num_labels=2)
        test = stripes(32, seed=1)
        pixels = torch.from_numpy(test["pixel_values"])
        stoker_export.export(model, pixels[:2], self.folder / "net.pt2", dynamic_dims={"pixel_values": [0]})
        numpy.savez(self.folder / "train.npz", **stripes(64, seed=0))
        numpy.savez(self.folder / "test.npz", **test)
        self.run_program(
            "stoker-train",
            *("--model=net.pt2", "--train=train.npz", "--eval=test.npz", "--predict_file=test.npz"),
            *("--loss=cross_entropy", "--metrics=accuracy", "--learning_rate=2e-5", "--num_train_epochs=2"),
            *("--output_dir=out", "--save_strategy=no"),
        )
        in_stoker = numpy.load(self.folder / "out/predictions.npy")
        accuracy = json.loads((self.folder / "out/all_results.json").read_text())["eval_accuracy"]
        self.assertGreaterEqual(accuracy, 0.95)

        load_model(model, self.folder / "out/model.safetensors")
        program = torch.export.load(self.folder / "out/model.pt2")
        torch.onnx.export(program, f=self.folder / "net.onnx", verbose=False)
        session = onnxruntime.InferenceSession(self.folder / "net.onnx")
        with torch.no_grad():
            outputs = {
                "the Python class": model.eval()(pixels).logits.numpy(),
                "torch.export.load": program.module()(pixels).logits.numpy(),
                "ONNX Runtime": session.run(None, {"pixel_values": test["pixel_values"]})[0],
            }
        for name, logits in outputs.items():
            numpy.testing.assert_allclose(logits, in_stoker, rtol=0, atol=1e-4, err_msg=name)
            print(f"At accuracy {accuracy}, {name} is within {numpy.abs(logits - in_stoker).max():.1e} of Stoker")
