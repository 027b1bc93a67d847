"""Networks from one tensor to class scores, in plain torch.nn. stock_networks.cpp has their twins."""

import itertools
from collections.abc import Callable

from torch import Tensor, nn

CLASSES = 10


class ResidualBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, images: Tensor) -> Tensor:
        hidden = self.bn2(self.conv2(self.bn1(self.conv1(images)).relu_()))
        return hidden.add_(self.downsample(images)).relu_()


class ResNet18(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        self.blocks = nn.Sequential(*(ResidualBlock(a, b, b // a) for a, b in itertools.pairwise(widths)))
        self.fc = nn.Linear(512, CLASSES)

    def forward(self, images: Tensor) -> Tensor:
        hidden = nn.functional.max_pool2d(self.bn1(self.conv1(images)).relu_(), 3, 2, 1)
        return self.fc(self.blocks(hidden).mean((2, 3)))


def vgg() -> nn.Module:
    layers = []
    for inputs, width in [(3, 32), (32, 64), (64, 128)]:
        for before in (inputs, width):
            layers += [nn.Conv2d(before, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 4 * 4, CLASSES))


def policy() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, CLASSES))


class Recurrent(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.fc = nn.LSTM(128, 256, num_layers=2, batch_first=True), nn.Linear(256, CLASSES)

    def forward(self, sequences: Tensor) -> Tensor:
        return self.fc(self.lstm(sequences)[0][:, -1])


class Encoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # Only with the batch first does PyTorch evaluate it on its fused path.
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True), 4)
        self.fc = nn.Linear(256, CLASSES)

    def forward(self, sequences: Tensor) -> Tensor:
        return self.fc(self.encoder(sequences).mean(1))


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "resnet": ResNet18,
    "vgg": vgg,
    "policy": policy,
    "lstm": Recurrent,
    "encoder": Encoder,
}
