"""Fine-tunes timm's ResNet-18 in PyTorch, on the recipe that stoker-vision chooses for 5,000 images of CIFAR-10."""

import argparse
import time
from pathlib import Path

import timm
import torch
import transformers
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

SIZE = 128


def loaders(folder: Path) -> list[torch.utils.data.DataLoader[tuple[torch.Tensor, int]]]:
    bicubic = v2.InterpolationMode.BICUBIC
    normalize = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True)]
    normalize.append(v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    augment = [v2.RandomResizedCrop(SIZE, (0.6, 1), interpolation=bicubic), v2.RandomHorizontalFlip()]
    centre = [v2.Resize(int(SIZE / 0.95), bicubic), v2.CenterCrop(SIZE)]
    train = ImageFolder(folder / "train", v2.Compose(augment + normalize))
    test = ImageFolder(folder / "test", v2.Compose(centre + normalize))
    return [torch.utils.data.DataLoader(train, 32, shuffle=True), torch.utils.data.DataLoader(test, 32)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="It has train and test, each with a folder for each class.")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=42)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    train, test = loaders(options.folder)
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
    steps = options.epochs * len(train)
    scheduler = transformers.get_cosine_schedule_with_warmup(optimizer, -(-steps // 10), steps)
    start = time.perf_counter()
    for epoch in range(1, options.epochs + 1):
        for pixels, labels in train:
            torch.nn.functional.cross_entropy(model(pixels), labels).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        with torch.no_grad():
            accuracy = torch.cat([model(pixels).argmax(1) == labels for pixels, labels in test]).float().mean()
        print(f"epoch {epoch}: accuracy {accuracy:.4f} after {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
