"""Trains four of apps/examples for an epoch, and their twins in PyTorch, and compares them.

    python scripts/pytorch/examples.py --bin build/examples [--device cuda] [NAME...]

A twin starts from its own weights at the same seed, and computes in float64. It gets the example's noise,
dropout masks, crops and angles from draws.py. The data is made up.
"""

import argparse
import json
import math
import random
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from draws import Draws, crop_corner, rotation_degrees
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils import rnn

BATCH, TRAIN_COUNT, TEST_COUNT = 8, 45, 5  # The last of the six updates has a short batch.
FIGURE_TOLERANCE = 1e-4  # A share of the loss or the metric, or of 1 if that is more.

Figures = dict[str, float]


class Data:
    """Writes digits of noise in MNIST's format and a file of sentences, and keeps both."""

    def __init__(self, folder: Path) -> None:
        draw = random.Random(0)
        count = TRAIN_COUNT + TEST_COUNT
        pixels, labels = draw.randbytes(count * 784), bytes(index % 10 for index in range(count))
        self.images = torch.tensor(list(pixels), dtype=torch.uint8).view(count, 1, 28, 28)
        self.labels = torch.tensor(list(labels))
        for stem, first, end in (("train", 0, TRAIN_COUNT), ("t10k", TRAIN_COUNT, count)):
            header = struct.pack(">4I", 0x803, end - first, 28, 28)
            (folder / f"{stem}-images-idx3-ubyte").write_bytes(header + pixels[first * 784 : end * 784])
            header = struct.pack(">2I", 0x801, end - first)
            (folder / f"{stem}-labels-idx1-ubyte").write_bytes(header + labels[first:end])

        words = ["a", "wick", "burns", "in", "the", "café", "while", "nobody", "reads"]
        lines = [" ".join(draw.choices(words, k=draw.randint(1, 7))).encode() for _ in range(count)]
        (folder / "sentences.txt").write_bytes(b"\n".join(lines))
        self.sentences = [line for index, line in enumerate(lines) if index % 10 != 9] + lines[9::10]


class Twin:
    """An example in PyTorch. Samples are numbered through both splits, the training set's first."""

    data_name = "."
    rate = 0.001
    weight_tolerance = 0.01  # A share of how far each tensor has moved.

    def __init__(self, data: Data) -> None:
        self.data, self.draws = data, Draws()
        self.models = {name: model.double() for name, model in self.make_models().items()}
        self.model = self.models["model"]
        self.optimizer = self.make_optimizer(self.model)

    def make_models(self) -> dict[str, nn.Module]:
        """By the names of their files."""
        raise NotImplementedError

    def make_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adam(model.parameters(), self.rate)

    def batches(self, generator: torch.Generator) -> Sequence[Tensor]:
        return tuple(torch.randperm(TRAIN_COUNT, generator=generator).split(BATCH))

    def loss(self, samples: Tensor, metrics: Figures) -> Tensor:
        raise NotImplementedError

    def step(self) -> None:
        self.optimizer.step()

    def end_training(self) -> None:
        for model in self.models.values():
            model.eval()

    def weights(self) -> dict[tuple[str, str], Tensor]:
        return {
            (name, key): tensor.clone()
            for name, model in self.models.items()
            for key, tensor in model.state_dict().items()
        }

    def train(self) -> list[Figures]:
        """The figures of each update, and then those of the test set."""
        history = []
        for samples in self.batches(torch.Generator().manual_seed(0)):
            metrics: Figures = {}
            loss = self.loss(samples, metrics)
            self.optimizer.zero_grad()
            loss.backward()
            self.step()
            history.append(metrics | {"loss": loss.item()})
        self.end_training()
        with torch.no_grad():
            metrics = {}
            loss = self.loss(TRAIN_COUNT + torch.arange(TEST_COUNT), metrics)
        return [*history, metrics | {"loss": loss.item()}]


class Block(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.first, self.shift = nn.Conv2d(inputs, channels, 3, padding=1), nn.Linear(32, channels)
        self.rest = nn.Sequential(
            nn.GroupNorm(4, channels), nn.SiLU(), nn.Conv2d(channels, channels, 3, padding=1)
        )

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        x = self.first(x) + self.shift(time)[:, :, None, None]
        return F.silu(x + self.rest(x))


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down, self.middle, self.bottom = Block(1, 16), Block(16, 32), Block(32, 32)
        self.back, self.up, self.head = Block(64, 16), Block(32, 16), nn.Conv2d(16, 1, 1)
        self.register_buffer("frequencies", torch.linspace(0, -7, 16).exp())
        self.register_buffer("signal", (1 - torch.linspace(1e-4, 0.02, 1000)).cumprod(0))

    def forward(self, noisy: Tensor, steps: Tensor) -> Tensor:
        angles = steps[:, None] * self.frequencies
        time = torch.cat([angles.sin(), angles.cos()], 1)
        large = self.down(noisy, time)
        small = self.middle(F.avg_pool2d(large, 2), time)
        x = self.bottom(F.avg_pool2d(small, 2), time)
        x = self.back(torch.cat([small, F.interpolate(x, scale_factor=2)], 1), time)
        return self.head(self.up(torch.cat([large, F.interpolate(x, scale_factor=2)], 1), time))


class Diffusion(Twin):
    def make_models(self) -> dict[str, nn.Module]:
        self.past: list[Tensor] = []
        return {"model": Denoiser()}

    def loss(self, samples: Tensor, metrics: Figures) -> Tensor:
        images = self.data.images[samples].double() / 127.5 - 1
        steps = self.draws.randint(1000, len(images))
        noise = self.draws.randn(*images.shape)
        share = self.model.signal[steps].view(-1, 1, 1, 1)
        return F.mse_loss(self.model(share.sqrt() * images + (1 - share).sqrt() * noise, steps), noise)

    def step(self) -> None:
        super().step()
        self.past.append(nn.utils.parameters_to_vector(self.model.parameters()).detach())

    def end_training(self) -> None:
        shares = 0.99 ** torch.arange(len(self.past)).flip(0).double()
        nn.utils.vector_to_parameters(shares @ torch.stack(self.past) / shares.sum(), self.model.parameters())
        super().end_training()


class WganGp(Twin):
    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self.critic = self.models["model.critic"]
        self.critic_optimizer = self.make_optimizer(self.critic)

    def make_models(self) -> dict[str, nn.Module]:
        generator = nn.Sequential(
            *(nn.ConvTranspose2d(32, 64, 7, bias=False), nn.BatchNorm2d(64), nn.ReLU()),
            *(nn.ConvTranspose2d(64, 32, 4, 2, 1, bias=False), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.ConvTranspose2d(32, 1, 4, 2, 1, bias=False), nn.Tanh()),
        )
        critic = nn.Sequential(
            *(nn.Conv2d(1, 16, 4, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(16, 32, 4, 2, 1), nn.GroupNorm(1, 32), nn.LeakyReLU(0.2)),
            *(nn.Flatten(), nn.Linear(32 * 7 * 7, 1, bias=False)),
        )
        return {"model": generator, "model.critic": critic}

    def make_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adam(model.parameters(), self.rate, betas=(0.0, 0.9))

    def loss(self, samples: Tensor, metrics: Figures) -> Tensor:
        real = self.data.images[samples].double() / 127.5 - 1
        metrics.update(distance=0, penalty=0)
        for _ in range(5):
            fakes = self.model(self.draws.randn(len(real), 32, 1, 1)).detach()
            distance = self.critic(real).mean() - self.critic(fakes).mean()
            with torch.enable_grad():
                between = real.lerp(fakes, self.draws.rand(len(real), 1, 1, 1)).requires_grad_()
                (slopes,) = torch.autograd.grad(self.critic(between).sum(), between, create_graph=True)
                penalty = (slopes.flatten(1).norm(dim=1) - 1).square().mean()
            metrics["distance"] += distance.item() / 5
            metrics["penalty"] += penalty.item() / 5
            if self.model.training:
                self.critic_optimizer.zero_grad()
                (10 * penalty - distance).backward()
                self.critic_optimizer.step()
        return -self.critic(self.model(self.draws.randn(len(real), 32, 1, 1))).mean()


class Lstm(Twin):
    data_name = "sentences.txt"

    def make_models(self) -> dict[str, nn.Module]:
        layers = {
            "embedding": nn.Embedding(256, 32),
            "lstm": nn.LSTM(32, 128, num_layers=2),
            "head": nn.Linear(128, 256),
        }
        return {"model": nn.ModuleDict(layers)}

    def batches(self, generator: torch.Generator) -> Sequence[Tensor]:
        """Pools of four whole batches are sorted by length, and then those batches are shuffled."""
        *whole, rest = super().batches(generator)
        grouped: list[Tensor] = []
        for pool in torch.cat(whole).split(4 * BATCH):
            by_length = sorted(pool.tolist(), key=lambda index: len(self.data.sentences[index]))
            grouped += torch.tensor(by_length).split(BATCH)
        return [*(grouped[index] for index in torch.randperm(len(grouped), generator=generator)), rest]

    def loss(self, samples: Tensor, metrics: Figures) -> Tensor:
        texts = [torch.tensor(list(b"\n" + self.data.sentences[index] + b"\n")) for index in samples]
        packed = rnn.pack_sequence([self.model.embedding(text[:-1]) for text in texts], enforce_sorted=False)
        outputs, _ = rnn.pad_packed_sequence(self.model.lstm(packed)[0], batch_first=True)
        logits = self.model.head(self.draws.dropout(outputs, 0.1) if self.model.training else outputs)
        targets = rnn.pad_sequence([text[1:] for text in texts], batch_first=True, padding_value=-100)
        loss = F.cross_entropy(logits.transpose(1, 2), targets)
        metrics["perplexity"] = loss.exp().item()
        return loss

    def step(self) -> None:
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.25)
        super().step()


def convolutions(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


class Level(nn.Module):
    def __init__(self, inputs: int, channels: int, lower: nn.Module) -> None:
        super().__init__()
        self.down = convolutions(inputs, channels)
        self.across = nn.Sequential(nn.MaxPool2d(2), lower, nn.ConvTranspose2d(2 * channels, channels, 2, 2))
        self.up = convolutions(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        return self.up(torch.cat([skip, self.across(skip)], 1))


def moved(plane: Tensor, position: int, fill: int) -> Tensor:
    """torchvision's RandomCrop(28, 3) and RandomRotation(15) of a PIL image."""
    top, left = crop_corner(position, 0, 7)
    cropped = F.pad(plane, [3] * 4, value=fill)[top : top + 28, left : left + 28]
    picture = Image.fromarray(cropped.byte().numpy()).rotate(
        rotation_degrees(position, 1, 15), fillcolor=fill
    )
    return torch.tensor(list(picture.tobytes())).view(28, 28)


class Unet(Twin):
    # A ReLU or a maximum that rounds the other way moves whole gradients. Even at this low rate, PyTorch's
    # own float32 is off by 0.046 in one tensor.
    rate, weight_tolerance = 0.0001, 0.15
    position = 0

    def make_models(self) -> dict[str, nn.Module]:
        levels = Level(1, 16, Level(16, 32, convolutions(32, 64)))
        return {"model": nn.Sequential(levels, nn.Conv2d(16, 11, 1))}

    def loss(self, samples: Tensor, metrics: Figures) -> Tensor:
        images = self.data.images[samples, 0]
        masks = (images > 127) * (self.data.labels[samples, None, None] + 1)
        if self.model.training:
            images = torch.stack([moved(image, at, 0) for at, image in enumerate(images, self.position)])
            masks = torch.stack([moved(mask, at, 255) for at, mask in enumerate(masks, self.position)])
            self.position += len(samples)
        logits = self.model(images[:, None].double() / 255)
        found, wanted = (F.one_hot(labels[masks != 255], 11) for labels in (logits.argmax(1), masks))
        metrics["miou"] = ((found & wanted).sum(0) / (found | wanted).sum(0)).nanmean().item()
        return F.cross_entropy(logits, masks, ignore_index=255)


TWINS: dict[str, type[Twin]] = {"diffusion": Diffusion, "wgan_gp": WganGp, "lstm": Lstm, "unet": Unet}


def run_example(program: Path, device: str, twin: Twin, out: Path) -> list[Figures]:
    """Runs it in the folder above `out`, which has the data, and returns what Twin.train() does."""
    flags = {"data": twin.data_name, "out": out, "device": device, "batch-size": BATCH, "lr": twin.rate}
    words = [f"--{name}={value}" for name, value in flags.items()]
    words += ["--epochs=1", "--log-interval=1", "--deterministic"]
    if program.name == "diffusion":
        words.append("--sampling-steps=0")
    subprocess.run([program, *words], cwd=out.parent, check=True, stdout=subprocess.DEVNULL)
    records = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    steps = [each.get("metrics", {}) | {"loss": each["loss"]} for each in records if each["event"] == "step"]
    return [*steps, records[-1].get("test_metrics", {}) | {"loss": records[-1]["test_loss"]}]


def worst(errors: dict[str, float]) -> tuple[str, float]:
    return max(errors.items(), key=lambda item: math.inf if math.isnan(item[1]) else item[1])


def compare(name: str, twin: Twin, figures: list[Figures], out: Path) -> bool:
    start = twin.weights()
    figure_errors = {}
    for number, (ours, expected) in enumerate(zip(figures, twin.train(), strict=True), 1):
        when = f"update {number}" if number < len(figures) else "the test set"
        for key, value in expected.items():
            figure_errors[f"{key} of {when}"] = abs(ours[key] - value) / max(abs(value), 1)
    files = {model: load_file(out / f"{model}.safetensors") for model in twin.models}
    weight_errors = {}
    for (model, key), theirs in twin.weights().items():
        # What training leaves alone is measured by its size.
        scale = (theirs - start[model, key]).double().norm().item() or theirs.norm().item()
        weight_errors[f"{model} {key}"] = (files[model][key] - theirs).double().norm().item() / scale
    (figure, figure_error), (weight, weight_error) = worst(figure_errors), worst(weight_errors)
    agrees = figure_error < FIGURE_TOLERANCE and weight_error < twin.weight_tolerance
    print(
        f"{name} {'agrees' if agrees else 'DIFFERS'}: the worst figure is off by {figure_error:.1e}",
        f"({figure}), and the worst tensor by {weight_error:.1e} of its change ({weight})",
    )
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of the built examples")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="wick's device")
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(TWINS)}")
    args = parser.parse_args()
    if unknown := set(args.names) - set(TWINS):
        parser.error(f"there is no twin of {', '.join(sorted(unknown))}")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data = Data(folder)
        for name in args.names or TWINS:
            torch.manual_seed(0)
            twin = TWINS[name](data)
            figures = run_example(args.bin.resolve() / name, args.device, twin, folder / name)
            results.append(compare(name, twin, figures, folder / name))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
