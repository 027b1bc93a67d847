"""Fine-tunes timm's ResNet-18 on 5,000 images of CIFAR-10: with stoker-vision's defaults, and alike in PyTorch."""

import argparse
import subprocess
from pathlib import Path

import timm
import torch
import transformers
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

SIZE = 128
EPOCHS = 3


def loaders(folder: Path) -> list[torch.utils.data.DataLoader[tuple[torch.Tensor, int]]]:
    bicubic = v2.InterpolationMode.BICUBIC
    normalize = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True)]
    normalize.append(v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    augment = [v2.RandomResizedCrop(SIZE, (0.6, 1), interpolation=bicubic), v2.RandomHorizontalFlip()]
    centre = [v2.Resize(int(SIZE / 0.95), bicubic), v2.CenterCrop(SIZE)]
    train = ImageFolder(folder / "train", v2.Compose(augment + normalize))
    test = ImageFolder(folder / "test", v2.Compose(centre + normalize))
    return [torch.utils.data.DataLoader(train, 32, shuffle=True), torch.utils.data.DataLoader(test, 32)]


def pytorch_accuracy(folder: Path, seed: int) -> float:
    torch.manual_seed(seed)
    train, test = loaders(folder)
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=10)
    torch.nn.init.normal_(model.fc.weight, std=0.01)
    torch.nn.init.zeros_(model.fc.bias)
    model.to(memory_format=torch.channels_last).eval()  # Batch norm keeps its statistics, and there is no dropout.
    groups = [
        {
            "params": [parameter],
            "lr": 5e-3 if name.startswith("fc.") else 3e-4,
            "weight_decay": 0.05 * (parameter.dim() > 1),
        }
        for name, parameter in model.named_parameters()
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    steps = EPOCHS * len(train)
    scheduler = transformers.get_cosine_schedule_with_warmup(optimizer, -(-steps // 10), steps)
    for _ in range(EPOCHS):
        for pixels, labels in train:
            torch.nn.functional.cross_entropy(model(pixels), labels).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
    with torch.no_grad():
        return float(torch.cat([model(pixels).argmax(1) == labels for pixels, labels in test]).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="It has train and test, each with class folders.")
    parser.add_argument("--seed", type=int, default=42)
    options = parser.parse_args()
    subprocess.run([options.program, "--data", options.data, "--output_dir", "", f"--seed={options.seed}"], check=True)
    print(f"PyTorch's accuracy {pytorch_accuracy(options.data, options.seed):.4f}")


if __name__ == "__main__":
    main()
