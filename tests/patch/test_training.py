"""A small U-Net learns the same with our resize as with torch's."""

import pytest
import torch
import torch.nn.functional as F
from support.tensors import random_values
from torch import nn

from interp_ext import interpolate

STEPS = 8


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GELU())


class UNet(nn.Module):
    def __init__(self, resize):
        super().__init__()
        self.resize = resize
        self.encoders = nn.ModuleList([block(3, 8), block(8, 16), block(16, 16)])
        self.decoders = nn.ModuleList([block(16 + 16, 8), block(8 + 8, 8)])
        self.head = nn.Conv2d(8, 2, 1)

    def forward(self, image):
        fine = self.encoders[0](image)
        middle = self.encoders[1](self.resize(fine, scale_factor=0.5, mode="area"))
        coarse = self.resize(middle, scale_factor=0.5, mode="bicubic", antialias=True)
        x = self.encoders[2](coarse)
        skips, modes = (middle, fine), ("nearest", "bilinear")
        for decoder, skip, mode in zip(self.decoders, skips, modes, strict=True):
            x = decoder(torch.cat([self.resize(x, size=skip.shape[2:], mode=mode), skip], dim=1))
        return self.head(x)


def train(resize, memory_format, device):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = UNet(resize).to(device, memory_format=memory_format)
    images = (4 * random_values((4, 3, 37, 45)) - 2).to(device, memory_format=memory_format)
    labels = (F.avg_pool2d(images, 5, stride=1, padding=2)[:, 0] > 0).long()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses), dict(model.named_parameters())


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_losses_and_weights_follow_stock_torch(memory_format, device):
    # TF32 convolutions would turn a last bit of difference into a visible one.
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        losses, weights = train(interpolate, memory_format, device)
        stock_losses, stock_weights = train(F.interpolate, memory_format, device)
    assert losses[-1] < losses[0]
    torch.testing.assert_close(losses, stock_losses)
    torch.testing.assert_close(weights, stock_weights)
