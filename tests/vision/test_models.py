"""Takes image classifiers from timm and transformers to Stoker, and back."""

import json

import stoker_export
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from pictures import WithTool, picture
from PIL import Image
from safetensors.torch import load_file, save_file

FILES = {"wide.jpg": (375, 500), "tall.png": (301, 200), "large.jpg": (1500, 2000)}


def load_in_python(folder):
    """Returns the model, a function from pixels to logits, and a function from an image to pixels."""
    if "architecture" in json.loads((folder / "config.json").read_text()):
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        return model, model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model, info = transformers.AutoModelForImageClassification.from_pretrained(folder, output_loading_info=True)
    assert not info["missing_keys"] and not info["unexpected_keys"], info
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    return (
        model,
        lambda pixels: model(pixels).logits,
        lambda image: processor(image, return_tensors="pt").pixel_values[0],
    )


class WithModels(WithTool):
    def compare(self, folder, size, with_gradients=False, files=FILES):
        """Checks the logits and the preprocessing of the model in `folder`, and of Stoker's copy of it."""
        torch.manual_seed(0)
        batch = {"pixel_values": torch.randn(4, 3, size, size)}
        save_file(batch | ({"labels": torch.tensor([0, 1, 2, 1])} if with_gradients else {}), self.folder / "batch")
        for seed, (name, shape) in enumerate(files.items()):
            picture(*shape, seed).save(self.folder / name)
        results = self.run_tool("classify", folder, "batch", "copy", *files)
        for saved in (folder, self.folder / "copy"):
            _, logits, prepare = load_in_python(saved)
            with torch.no_grad():
                torch.testing.assert_close(results["logits"], logits(batch["pixel_values"]), atol=1e-4, rtol=0)
                for name in files:
                    pixels = prepare(Image.open(self.folder / name))
                    self.assertLess((results[f"{name}.pixels"] - pixels).abs().mean(), 0.02, name)
                    self.assertEqual(results[f"{name}.logits"].argmax(), logits(pixels[None]).argmax(), name)
        if with_gradients:
            self.compare_gradients(folder, batch["pixel_values"], results)

    def compare_gradients(self, folder, pixels, results):
        model, logits, _ = load_in_python(folder)
        model.train()
        torch.nn.functional.cross_entropy(logits(pixels), torch.tensor([0, 1, 2, 1])).backward()
        # Saving gives the gradients the names that the weights have in a file.
        for parameter in model.parameters():
            parameter.data = parameter.grad
        model.save_pretrained(self.folder / "gradients")
        gradients = load_file(self.folder / "gradients/model.safetensors")
        for name in gradients.keys() - {name for name in gradients if "running_" in name or "tracked" in name}:
            torch.testing.assert_close(results[name], gradients[name], atol=1e-4, rtol=1e-3, msg=name)

    def fine_tune(self, model, *flags):
        """Returns the probability that the fine-tuned model gives its label for one image."""
        for index in range(8):
            (self.folder / f"photos/{index % 2}").mkdir(parents=True, exist_ok=True)
            picture(70, 90, index).save(self.folder / f"photos/{index % 2}/{index}.png")
        common = ("--data=photos", "--output_dir=out", "--overwrite_output_dir", "--max_steps=2", "--save_strategy=no")
        self.run_program("stoker-vision", f"--model={model}", *common, *flags)
        printed = self.run_program("stoker-vision", "--model=out", "--predict=photos/0/0.png").stdout
        return float(printed.split()[-1])

    def assert_python_predicts(self, probability):
        _, logits, prepare = load_in_python(self.folder / "out")
        own = logits(prepare(Image.open(self.folder / "photos/0/0.png"))[None]).softmax(1)
        self.assertEqual(own.shape, (1, 2))
        self.assertAlmostEqual(own.max().item(), probability, delta=2e-3)


class TinyModels(WithModels):
    def save(self, config, processor):
        torch.manual_seed(0)
        transformers.AutoModelForImageClassification.from_config(config).save_pretrained(self.folder / "model")
        processor.save_pretrained(self.folder / "model")
        return self.folder / "model"

    def test_resnets_of_transformers(self):
        sizes = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1], "num_labels": 3}
        for options in ({"layer_type": "basic"}, {"downsample_in_bottleneck": True, "downsample_in_first_stage": True}):
            processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 56})
            self.compare(self.save(transformers.ResNetConfig(**sizes, **options), processor), 56, with_gradients=True)

    def test_vit_and_its_lora_at_another_size(self):
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
        config = transformers.ViTConfig(**sizes, image_size=32, patch_size=8, num_labels=3, initializer_range=0.2)
        folder = self.save(config, transformers.ViTImageProcessor(size={"height": 32, "width": 32}))
        self.compare(folder, 32, with_gradients=True)
        self.assert_python_predicts(self.fine_tune(folder, "--adapter=lora", "--image_size=48", "--learning_rate=0.05"))
        before, after = (load_in_python(each)[0].vit.embeddings for each in (folder, self.folder / "out"))
        torch.testing.assert_close(
            after.position_embeddings, before.interpolate_pos_encoding(torch.zeros(1, 37, 16), 48, 48)
        )

    def test_resnet_of_timm(self):
        torch.manual_seed(0)
        timm.models.save_for_hf(
            timm.create_model("resnet18", num_classes=3), self.folder / "model", safe_serialization=True
        )
        self.compare(self.folder / "model", 64)
        self.assert_python_predicts(self.fine_tune("model", "--image_size=64"))

    def test_exported_networks_with_and_without_a_head(self):
        for outputs in (2, 5):
            layers = (
                torch.nn.Conv2d(3, 4, 3),
                torch.nn.BatchNorm2d(4),
                torch.nn.AdaptiveAvgPool2d(1),
                torch.nn.Flatten(),
            )
            network = torch.nn.Sequential(*layers, torch.nn.Linear(4, outputs))
            before = network[1].running_mean.clone()
            stoker_export.export(network, torch.randn(2, 3, 40, 40), self.folder / "net.pt2")
            probability = self.fine_tune("net.pt2", "--learning_rate=0.1", "--freeze=1", "--image_size=40")

            weights = load_file(self.folder / "out/model.safetensors")
            head = [weights.pop(f"stoker_head.{part}") for part in ("weight", "bias")] if outputs != 2 else None
            network.load_state_dict(weights)
            self.assertTrue(network[1].running_mean.equal(before))
            processor = transformers.BitImageProcessor.from_pretrained(self.folder / "out")
            pixels = processor(Image.open(self.folder / "photos/0/0.png"), return_tensors="pt").pixel_values
            scores = network.eval()(pixels)
            torch.testing.assert_close(torch.export.load(self.folder / "out/model.pt2").module()(pixels), scores)
            scores = torch.nn.functional.linear(scores, *head) if head else scores
            self.assertAlmostEqual(scores.softmax(1).max().item(), probability, delta=2e-3)


class HubModels(WithModels):
    def test_pretrained(self):
        for name in ("timm/resnet18.a1_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224"):
            with self.subTest(name):
                self.compare(self.folder / snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]), 224)

    def test_each_variant_of_timm(self):
        for name in (
            "resnet26",
            "resnet34",
            "resnet50",
            "resnet101",
            "resnet152",
            "wide_resnet50_2",
            "wide_resnet101_2",
            "resnext50_32x4d",
            "resnext101_32x8d",
        ):
            with self.subTest(name):
                torch.manual_seed(0)
                model = timm.create_model(name, num_classes=3)
                for key, parameter in model.named_parameters():  # timm starts each block's last norm at zero.
                    parameter.data += 0.1 * ("bn" in key and key.endswith("weight") and not parameter.any())
                timm.models.save_for_hf(model, self.folder / "model", safe_serialization=True)
                self.compare(self.folder / "model", 64, files={})  # An untrained model has no clear top class.
