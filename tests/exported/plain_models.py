"""Small networks of plain torch.nn, one of each kind that people write by hand."""

import torch
from torch import nn
from torch.nn import functional


class Recurrent(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.embed = nn.Embedding(50, 8, padding_idx=0)
        self.rnn = kind(8, 12, num_layers=2, batch_first=True, dropout=0.2, **options)
        self.head = nn.Linear(24 if options.get("bidirectional") else 12, 5)

    def forward(self, ids):
        return self.head(self.rnn(self.embed(ids))[0].mean(1))


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 16)
        self.transformer = nn.Transformer(16, 2, 1, 1, 32, batch_first=True)
        self.head = nn.Linear(16, 5)

    def forward(self, ids):
        causal = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
        hidden = self.transformer(self.embed(ids), self.embed(ids.flip(1)), tgt_mask=causal, tgt_is_causal=True)
        return self.head(hidden[:, -1])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()

        def block(inputs, outputs):
            return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(True))

        self.down = nn.ModuleList([block(3, 4), block(4, 8)])
        self.middle = nn.Sequential(block(8, 8), nn.Dropout2d(0.2))
        self.grow = nn.ConvTranspose2d(8, 8, 2, 2)
        self.up = nn.ModuleList([block(16, 4), block(8, 4)])
        self.head = nn.Conv2d(4, 3, 1)

    def forward(self, image):
        fine = self.down[0](image)
        coarse = self.down[1](functional.max_pool2d(fine, 2))
        hidden = self.grow(self.middle(functional.max_pool2d(coarse, 2)))
        hidden = functional.interpolate(self.up[0](torch.cat([hidden, coarse], 1)), scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat([hidden, fine], 1)))


class GraphNetwork(nn.Module):
    """Passes messages along a list of edges, with attention over each node's neighbours."""

    def __init__(self):
        super().__init__()
        self.messages = nn.ModuleList([nn.Linear(6, 6), nn.Linear(6, 6)])
        self.score = nn.Linear(12, 1)

    def forward(self, nodes, edges):
        source, target = edges
        for layer in self.messages:
            sent = layer(nodes)
            weights = self.score(torch.cat([sent[source], sent[target]], 1)).tanh().exp()
            totals = torch.ones(nodes.shape[0], 1, dtype=weights.dtype).scatter_add(0, target[:, None], weights)
            nodes = (torch.zeros_like(nodes).index_add_(0, target, sent[source] * weights) / totals).relu()
        return nodes


class FourierOperator(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift = nn.Conv2d(3, 4, 1)
        self.modes = nn.Parameter(torch.randn(4, 4, 3, 3, dtype=torch.cfloat) / 4)
        self.project = nn.Conv2d(4, 3, 1)

    def forward(self, image):
        hidden = self.lift(image)
        spectrum = torch.fft.rfft2(hidden.float())
        mixed = torch.zeros_like(spectrum)
        mixed[:, :, :3, :3] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, :3, :3], self.modes)
        return self.project(functional.gelu(hidden + torch.fft.irfft2(mixed, s=hidden.shape[-2:])))


class Critic(nn.Module):
    """Has the layers whose weights are computed, or whose buffers the forward pass reads and changes."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Sequential(nn.utils.parametrizations.spectral_norm(nn.Conv2d(3, 4, 3)), nn.LeakyReLU(0.2)),
            nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 3)), nn.PReLU()),
            nn.Sequential(nn.InstanceNorm2d(4, affine=True, track_running_stats=True), nn.GroupNorm(2, 4)),
        )
        self.head = nn.Linear(4, 5)

    def forward(self, image):
        return self.head(self.layers(image).amax((2, 3)))


class Transcriber(nn.Module):
    def __init__(self):
        super().__init__()
        self.listen = nn.Conv1d(8, 50, 3, padding=1)

    def forward(self, sounds, labels, lengths):
        scores = self.listen(sounds).permute(2, 0, 1).log_softmax(2)
        return functional.ctc_loss(scores, labels, lengths, (labels > 0).sum(1)), scores


class VariationalAutoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(6, 8)
        self.decode = nn.Linear(4, 5)

    def forward(self, rows):
        mean, spread = self.encode(rows).chunk(2, 1)
        return self.decode(mean + spread.exp() * torch.randn_like(mean))


class Classifier(nn.Module):
    """Gives a network of one input a cross-entropy."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, inputs, labels):
        logits = self.net(inputs)
        return functional.cross_entropy(logits, labels), logits


class Regressor(nn.Module):
    """Gives any network the mean squared error of its first output."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, **inputs):
        output = self.net(**inputs)
        output = output if isinstance(output, torch.Tensor) else output[0]
        return {"loss": (output - torch.arange(output.shape[-1]).sin()).square().mean(), "logits": output}
