"""The twin of wick's U-Net on a ResNet-34, with the same keys."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torchvision.ops import Conv2dNormActivation

CLASSES = 21


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        *body, _pool, _head = torchvision.models.resnet34().named_children()
        self.encoder, self.decoder = nn.Sequential(OrderedDict(body)), nn.Sequential()
        inputs = 512
        for skip, outputs in zip((256, 128, 64, 64, 3), (256, 128, 64, 32, 16), strict=True):
            units = Conv2dNormActivation(inputs + skip, outputs), Conv2dNormActivation(outputs, outputs)
            self.decoder.append(nn.Sequential(*units))
            inputs = outputs
        self.decoder.add_module("head", nn.Conv2d(inputs, CLASSES, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for name, stage in self.encoder.named_children():
            if name in ("conv1", "maxpool", "layer2", "layer3", "layer4"):
                skips.append(x)
            x = stage(x)
        for block in self.decoder:
            x = block(torch.cat([F.interpolate(x, scale_factor=2.0), skips.pop()], 1) if skips else x)
        return x
