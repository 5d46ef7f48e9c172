"""Compares wick with ONNX Runtime on networks that a seed draws, and on a published sentence encoder.

Each network is exported by both of PyTorch's exporters, once, into the cache. That needs torch, torchvision,
timm, transformers and onnxscript.
"""

import argparse
import random
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from comparing import Arrays, WickError, difference, run_in_wick, session_for
from huggingface_hub import hf_hub_download

# One modest member of each family.
POOL = {
    "timm": """resnet18d seresnet18 ecaresnet26t resnext26ts regnetx_004 regnety_004 mobilenetv2_100
        mobilenetv4_conv_small tf_efficientnet_lite0 tf_mobilenetv3_small_100 efficientnet_b0 lcnet_100
        ghostnet_100 mixnet_s rexnet_100 repvgg_a0 dla34 cs3darknet_m ese_vovnet19b_dw convnext_atto
        convnextv2_atto poolformer_s12 mobilevit_xxs deit_tiny_patch16_224 vit_small_patch32_224 pit_ti_224
        pvt_v2_b0 resmlp_12_224 gmlp_ti16_224 levit_128s""",
    "torchvision": """resnet18 resnet34 resnet50 resnext50_32x4d squeezenet1_1 shufflenet_v2_x1_0 mobilenet_v2
        mobilenet_v3_small mobilenet_v3_large mnasnet1_0 efficientnet_b0 regnet_x_400mf regnet_y_400mf
        googlenet densenet121 convnext_tiny lraspp_mobilenet_v3_large deeplabv3_mobilenet_v3_large""",
    "transformers": "bert distilbert roberta albert electra mpnet gpt2 llama qwen2 vit deit dinov2 segformer",
}
PUBLISHED = "Xenova/all-MiniLM-L6-v2"
TOLERANCE = 1e-3  # Of the most by which the outputs for two inputs differ.


def drawn(seed: int, count: int) -> list[tuple[str, str]]:
    """The libraries take turns."""
    dice = random.Random(seed)
    orders = {library: dice.sample(names.split(), len(names.split())) for library, names in POOL.items()}
    turns = [(place, library, name) for library in POOL for place, name in enumerate(orders[library])]
    return [(library, name) for _, library, name in sorted(turns)[:count]]


def exported_files(library: str, name: str, cache: Path) -> list[tuple[str, Path, Arrays]]:
    folder = cache / f"{library}-{name}"
    if not (folder / "inputs.npz").exists():
        from exporting import export  # PyTorch takes seconds to import.

        export(library, name, folder)
    inputs = dict(np.load(folder / "inputs.npz"))
    return [(f"{folder.name}, {way}", folder / f"{way}.onnx", inputs) for way in ("torchscript", "dynamo")]


def published_file(cache: Path) -> tuple[str, Path, Arrays]:
    path = cache / "published/onnx/model.onnx"
    if not path.exists():
        hf_hub_download(PUBLISHED, "onnx/model.onnx", local_dir=cache / "published")
    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 128))
    mask = (np.arange(128) < np.array([[128], [100]])).astype(np.int64)
    return PUBLISHED, path, {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}


def runtime_milliseconds(path: Path, inputs: Arrays, threads: int, repeats: int) -> float:
    """The session ends with the call, so that its threads don't spin while wick is timed."""
    session = session_for(path, threads)
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def race(path: Path, inputs: Arrays, arguments: argparse.Namespace) -> tuple[float, float]:
    """The milliseconds of wick and of ONNX Runtime. They take turns, and the best median of each counts."""
    flags = ["--device", "cpu", "--threads", str(arguments.threads), "--repeat", str(arguments.repeat)]
    ours, theirs = [], []
    for _ in range(arguments.rounds):
        _, printed = run_in_wick(arguments.bin / "wick", path, inputs, flags)
        ours.append(float(re.findall(r"took ([\d.]+) ms", printed)[0]))
        theirs.append(runtime_milliseconds(path, inputs, arguments.threads, arguments.repeat))
    return min(ours), min(theirs)


def batch_of(pair: Arrays, size: int) -> Arrays:
    return {name: array[np.arange(size) % 2] for name, array in pair.items()}


def error_of(path: Path, pair: Arrays, arguments: argparse.Namespace) -> float:
    """The largest error at a batch of three, as a share of what the choice of the input changes."""
    inputs = batch_of(pair, 3)
    session = session_for(path, arguments.threads)
    flags = ["--device", "cpu", "--threads", str(arguments.threads)]
    outputs, _ = run_in_wick(arguments.bin / "wick", path, inputs, flags)
    errors = []
    for port, expected in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        largest = np.abs(expected[0] - expected[1]).max()
        if not 0 < largest < np.inf:
            raise WickError(f"ONNX Runtime's {port.name} changes by {largest}, so it tells nothing")
        if found := difference(outputs[port.name], expected, 0, TOLERANCE * largest):
            raise WickError(f"{port.name}: {found}")
        errors.append(float(np.abs(outputs[port.name] - expected).max() / largest))
    return max(errors)


def parse_arguments() -> Any:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="the folder of the wick tool")
    parser.add_argument("--cache", type=Path, default=Path(".cache/onnx-networks"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="takes only the files whose labels hold one of these"
    )
    parser.add_argument("--batch", type=int, default=1, help="for the timing")
    parser.add_argument("--time", action="store_true", help="also times both, which needs an idle machine")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=15, help="the runs of which a median is taken")
    parser.add_argument("--rounds", type=int, default=2)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    files = [
        file
        for pick in drawn(arguments.seed, arguments.count)
        for file in exported_files(*pick, arguments.cache)
    ]
    failures, speedups = 0, []
    for label, path, pair in [*files, published_file(arguments.cache)]:
        if not any(part in label for part in arguments.only):
            continue
        try:
            line = f"off by {error_of(path, pair, arguments):.0e}"
        except WickError as error:
            failures += 1
            print(f"{label:56}FAILED: {error}", flush=True)
            continue
        if arguments.time:
            ours, theirs = race(path, batch_of(pair, arguments.batch), arguments)
            speedups.append(theirs / ours)
            line += f"  wick {ours:7.2f} ms  ONNX Runtime {theirs:7.2f} ms  {speedups[-1]:.2f} times as fast"
        print(f"{label:56}{line}", flush=True)
    if speedups:
        mean = statistics.geometric_mean(speedups)
        print(
            f"wick is {mean:.2f} times as fast in the geometric mean, and {min(speedups):.2f} times at least."
        )
    sys.exit(f"{failures} files failed." if failures else 0)


if __name__ == "__main__":
    main()
