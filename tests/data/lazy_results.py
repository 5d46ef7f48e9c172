"""Records where torchvision's v2 functions move masks, boxes and points, given the loader's draws."""

import zlib

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

from tests.data.pytorch_results import SAMPLES, draw, resized_crop_draws, uniform
from tests.support.results import seeded, write_results

FILL = 9999
NEAREST = InterpolationMode.NEAREST


def framing(size, resize):
    return lambda thing, *_: F.center_crop(F.resize(thing, resize, NEAREST), [size, size])


def resized_crop(thing, position, _):
    with resized_crop_draws(position):
        box = v2.RandomResizedCrop(16, scale=(0.2, 1)).make_params([thing])
    return F.resized_crop(thing, **box, size=[16, 16], interpolation=NEAREST)


def crop(size, padding):
    def apply(thing, position, number):
        x, y, _, _ = draw(position, number)
        thing = F.pad(thing, [padding], fill=FILL)
        height, width = F.get_size(thing)
        return F.crop(thing, y * (height - size + 1) >> 32, x * (width - size + 1) >> 32, size, size)

    return apply


def flip(thing, position, number):
    return F.horizontal_flip(thing) if uniform(draw(position, number)[0]) < 0.5 else thing


def rotation(thing, position, number):
    return F.rotate(thing, (2 * uniform(draw(position, number)[0]) - 1) * 170, fill=FILL)


def moved(position, steps, first_number):
    height, width = 15 + 2 * (position % 7), 33 - 2 * (position % 11)
    corners = seeded((3, 2, 2), position, 0, 1) * torch.tensor([width, height])
    mask = Image.fromarray(np.arange(height * width, dtype=np.int32).reshape(height, width))
    place = {"format": "XYXY", "canvas_size": (height, width)}
    boxes = tv_tensors.BoundingBoxes(corners.sort(1).values.flatten(1), **place)
    # torchvision's key points are pixels' numbers when it flips them, so boxes of no size stand in for them.
    points = tv_tensors.BoundingBoxes(corners[:, 0].repeat(1, 2), **place, clamping_mode=None)
    lost = torch.zeros(3, dtype=torch.bool)
    for number, step in enumerate(steps, first_number):
        mask, boxes, points = (step(thing, position, number) for thing in (mask, boxes, points))
        lost |= (boxes[:, 2:] - boxes[:, :2]).amin(1) == 0
    return (
        zlib.crc32(np.array(mask).astype(np.int64).tobytes()),
        boxes.masked_fill(lost[:, None], 0),
        points[:, :2],
    )


results = {}
for name, first_number, steps in (
    ("warps", 0, [flip, rotation, crop(14, 3), rotation]),
    ("resized crop", 0, [resized_crop, flip, crop(12, 2)]),
    ("framed", -1, [framing(11, [13]), rotation, flip]),
    ("stretched", -1, [framing(16, [16, 16]), crop(20, 4)]),
):
    masks, boxes, points = zip(*(moved(at, steps, first_number) for at in range(SAMPLES)), strict=True)
    results[f"{name}, masks"] = masks
    results[f"{name}, boxes"] = torch.stack(boxes).double().round(decimals=3)
    results[f"{name}, points"] = torch.stack(points).double().round(decimals=3)
write_results(__file__, results, digits=10)
