"""Times loading and augmenting on one thread, in Stoker and in torchvision with Pillow, turn by turn."""

import argparse
import statistics
import subprocess
import time
from pathlib import Path

import torch
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2


def recipes() -> dict[str, v2.Compose]:
    normalize = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True)]
    normalize.append(v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True))
    crop = v2.RandomResizedCrop(224)
    rotation = v2.RandomRotation(15, v2.InterpolationMode.BILINEAR)
    return {
        "evaluation": v2.Compose([v2.Resize(256), v2.CenterCrop(224), *normalize]),
        "crop and flip": v2.Compose([crop, v2.RandomHorizontalFlip(), *normalize]),
        "TrivialAugment": v2.Compose(
            [crop, v2.RandomHorizontalFlip(), v2.TrivialAugmentWide(), *normalize, v2.RandomErasing(0.25)]
        ),
        "jitter and rotation": v2.Compose([crop, v2.ColorJitter(0.4, 0.4, 0.4, 0.1), rotation, *normalize]),
    }


def torchvision_speed(folder: Path, transform: v2.Compose) -> float:
    images = ImageFolder(folder, transform)
    loader = torch.utils.data.DataLoader(images, batch_size=32, shuffle=True)
    next(iter(loader))
    start = time.perf_counter()
    for _ in loader:
        pass
    return len(images) / (time.perf_counter() - start)


def stoker_speed(program: Path, folder: Path, recipe: str) -> float:
    return float(subprocess.run([program, folder, recipe], capture_output=True, text=True, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="Each has a folder of images for each class.")
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Images | Recipe | Stoker, images/s | torchvision | Ratio (range) |\n|---|---|---|---|---|")
    for folder in options.folders:
        for name, transform in recipes().items():
            pairs = [
                (stoker_speed(options.program, folder, name), torchvision_speed(folder, transform))
                for _ in range(options.rounds)
            ]
            ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
            ratios = [own / other for own, other in pairs]
            spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            print(f"| {folder.name} | {name} | {ours:.0f} | {theirs:.0f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
