"""Compares wick's networks with torchvision's of the same names.

    python scripts/pytorch/networks.py parity|weights|speed --bin build/bin [NAME...]

parity   loads torchvision's state dict strictly, and compares logits and every gradient with float64
weights  compares the keys, the shapes and the distributions of fresh weights
speed    times a training step beside PyTorch's, tuned or also compiled
"""

import argparse
import copy
import math
import os
import statistics
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import calls
import torch
import torch.nn.functional as F
import torchvision
from limits import flops_of, peak_flops, timed
from safetensors.torch import load_file, save_file
from speed import KEEP_HEAP
from torch import nn
from unet import CLASSES, UNet

PEERS = {"tuned": lambda model: model, "compiled": torch.compile}
TIMED = ["resnet50", "efficientnet_b0", "convnext_tiny", "vit_b_16", "unet"]
CHECKED = [
    *TIMED[:3],
    "vit_b_32",
    "resnet34",
    "resnext50_32x4d",
    "wide_resnet50_2",
    "mobilenet_v3_small",
    "efficientnet_v2_s",
]


def ask(args: argparse.Namespace, call: calls.Call, **settings: str) -> list[torch.Tensor]:
    (answer,) = calls.run(args.bin, [call], {"device": args.device, **settings})
    if answer.error is not None:
        sys.exit(answer.error)
    return answer.outputs


def results(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> list[torch.Tensor]:
    """As run_network() in tests/pytorch/network_functions.cpp."""
    logits = [model.eval()(images).detach(), model.train()(images)]
    gradients = torch.autograd.grad(F.cross_entropy(logits[1], labels), list(model.parameters()))
    return [each.detach().double() for each in (*logits, *gradients)]


def parity(args: argparse.Namespace, name: str, file: Path) -> bool:
    model = torchvision.models.get_model(name)
    images, labels = (
        torch.randn(4, 3, *[224 if name.startswith("vit") else 96] * 2),
        torch.tensor([1, 5, 9, 999]),
    )
    # Fresh weights would hide branches behind zeros and tiny scales, and fresh statistics fit no images.
    for key, parameter in model.named_parameters():
        if parameter.std() == 0:
            parameter.detach().add_(torch.randn_like(parameter), alpha=0.02 if "head" in key else 0.1)
    for layer in model.modules():
        if isinstance(layer, nn.Dropout | torchvision.ops.StochasticDepth):
            layer.p = 0
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    model(images)
    save_file({key: value.contiguous() for key, value in model.state_dict().items()}, file)

    exact = results(copy.deepcopy(model).double(), images.double(), labels)
    ours = ask(args, calls.Call("network", [name, file, images, labels]))
    logits = max(float((own - other).abs().max()) for own, other in zip(ours[:2], exact[:2], strict=True))
    # A gradient that cancels, such as a bias's before a BatchNorm, is measured against the usual size.
    floor = 1e-2 * statistics.median(float(each.norm()) for each in exact[2:])

    def worst(found: list[torch.Tensor]) -> float:
        pairs = zip(found[2:], exact[2:], strict=True)
        return max(float((own - other).norm()) / max(float(other.norm()), floor) for own, other in pairs)

    own, theirs = worst(ours), worst(results(model, images, labels))
    print(f"{name}: logits within {logits:.1e}, gradients {own:.1e}; PyTorch's own in float32 {theirs:.1e}")
    return logits < 1e-3 and own < max(1e-3, 3 * theirs)


def weights(args: argparse.Namespace, name: str, file: Path) -> bool:
    """Kolmogorov and Smirnov's test on each tensor, with one false alarm in some millions."""
    ask(args, calls.Call("network.fresh", [name, file]))
    ours, theirs = load_file(file), torchvision.models.get_model(name).state_dict()
    unlike = sorted(ours.keys() ^ theirs.keys())
    for key in ours.keys() & theirs.keys():
        own, other = (each[key].flatten()[:20_000].double().sort().values for each in (ours, theirs))
        places = torch.searchsorted(own, other, right=True) - torch.searchsorted(other, other, right=True)
        is_apart = places.abs().max() > 4 * math.sqrt(len(own)) or (other.std() == 0 and not own.equal(other))
        if ours[key].shape != theirs[key].shape or is_apart:
            unlike.append(key)
    print(f"{name}: {len(unlike)} of {len(theirs)} tensors differ", *unlike[:5])
    return not unlike


def model_of(name: str) -> nn.Module:
    return UNet() if name == "unet" else torchvision.models.get_model(name)


def share_of_peak(model: nn.Module, images: torch.Tensor, seconds: float, device: str) -> float:
    """For one pass forward. It counts the direct method's operations, so Winograd can pass 1."""
    return flops_of(lambda: model(images[:1])) * len(images) / seconds / peak_flops(device)


def step_seconds(
    args: argparse.Namespace, model: nn.Module, images: torch.Tensor, labels: torch.Tensor
) -> float:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return statistics.median([timed(step, args.device)[0] for _ in range(args.steps + 2)][2:])


def speed(args: argparse.Namespace, name: str) -> list[float]:
    images = torch.randn(args.batch_size, 3, 224, 224)
    labels = torch.randint(CLASSES, [args.batch_size, *[224, 224] * (name == "unet")])
    (ours,) = ask(
        args, calls.Call("network.seconds", [name, images, labels, args.steps + 2, args.profile]), timed=""
    )
    own = statistics.median(ours[2:].tolist())
    model = model_of(name).to(args.device, memory_format=torch.channels_last)
    images, labels = images.to(args.device, memory_format=torch.channels_last), labels.to(args.device)
    ratios = [step_seconds(args, PEERS[peer](model), images, labels) / own for peer in args.peers]
    share = 3 * share_of_peak(model.eval(), images, own, args.device)
    print(
        f"{name}: {own * 1e3:.0f} ms a step, {listed(ratios, args.peers)}, {share:.0%} of the peak",
        flush=True,
    )
    return ratios


def listed(ratios: Iterable[float], peers: Iterable[str]) -> str:
    return ", ".join(f"{ratio:.2f}x {peer}" for ratio, peer in zip(ratios, peers, strict=True))


def print_means(rows: Iterable[list[float]], peers: Iterable[str]) -> None:
    print("geometric mean", listed(map(statistics.geometric_mean, zip(*rows, strict=True)), peers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("parity", "weights", "speed"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("--bin", type=Path, default="build/bin")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["tuned"])
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--profile", action="store_true", help="also print where wick's time goes")
    args = parser.parse_intermixed_args()
    torch.manual_seed(0)
    if args.what == "speed":
        if not KEEP_HEAP.items() <= os.environ.items():  # glibc reads these only at the start.
            os.execve(sys.executable, sys.orig_argv, os.environ | KEEP_HEAP)
        print_means([speed(args, name) for name in args.names or TIMED], args.peers)
        return
    check = parity if args.what == "parity" else weights
    with tempfile.TemporaryDirectory() as folder:
        passed = [check(args, name, Path(folder, "state.safetensors")) for name in args.names or CHECKED]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
