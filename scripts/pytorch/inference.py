"""Times wick's frozen networks beside other runtimes, in fp32 on the same cores and weights.

    python scripts/pytorch/inference.py --bin build/bin [NAME:BATCH...]

It needs torchvision, onnx, onnxruntime and openvino, and exits with 1 if any logit is off by 1e-3.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import calls
import onnxruntime
import openvino
import torch
from limits import timed
from networks import TIMED, ask, listed, model_of, print_means, share_of_peak
from safetensors.torch import save_file
from torch import nn

WARM_UP_CALLS = 4
THREADS = len(os.sched_getaffinity(0))

Predict = Callable[[], Any]


def onnx_runtime(_: nn.Module, graph: Path, images: torch.Tensor) -> Predict:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"images": images.numpy()})[0]


def open_vino(_: nn.Module, graph: Path, images: torch.Tensor) -> Predict:
    # Left to itself it would compute in bf16 where the CPU can.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": THREADS,
    }
    request = openvino.Core().compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: request.infer([images.numpy()], share_inputs=True, share_outputs=True)[0]


def inductor(model: nn.Module, _: Path, images: torch.Tensor) -> Predict:
    compiled = torch.compile(model, options={"freezing": True}, dynamic=False)
    predict: Predict = torch.no_grad()(lambda: compiled(images))
    return predict


PEERS = {"onnxruntime": onnx_runtime, "openvino": open_vino, "compiled": inductor}


def time_peer(predict: Predict, count: int) -> tuple[torch.Tensor, float]:
    """The peer is made anew each time, so that its threads don't spin while another is timed."""
    seconds = [timed(predict, "cpu")[0] for _ in range(count)]
    return torch.as_tensor(predict()).clone(), statistics.median(seconds[WARM_UP_CALLS:])


def race(args: argparse.Namespace, case: str, folder: Path) -> tuple[list[float], float]:
    """Returns the ratios of the speeds, and the largest difference between the logits."""
    name, batch = case.split(":")
    model, images = model_of(name), torch.randn(int(batch), 3, 224, 224)
    # Fresh statistics fit no images, and a fresh ViT's head is zero.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
        if isinstance(layer, nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
    with torch.no_grad():
        model(torch.randn(4, 3, 224, 224))
    weights, graph = folder / "state.safetensors", folder / "model.onnx"
    save_file(model.eval().state_dict(), weights)
    torch.onnx.export(model, (images,), graph, input_names=["images"], dynamo=False)

    count, rounds, error = WARM_UP_CALLS + max(3, args.calls // len(images)), [], 0.0
    for _ in range(args.rounds):
        call = calls.Call("network.predictions", [name, weights, images, count, args.profile])
        logits, seconds = ask(args, call, timed="")
        theirs = [time_peer(PEERS[peer](model, graph, images), count) for peer in args.peers]
        rounds.append([statistics.median(seconds[WARM_UP_CALLS:].tolist()), *(time for _, time in theirs)])
        error = max(error, *(float((logits - other).abs().nan_to_num(1).max()) for other, _ in theirs))
    own, *others = map(statistics.median, zip(*rounds, strict=True))
    ratios = [other / own for other in others]
    print(
        f"{case}: {own * 1e3:.1f} ms, {listed(ratios, args.peers)},",
        f"{share_of_peak(model, images, own, 'cpu'):.0%} of the peak, logits within {error:.0e}",
        flush=True,
    )
    return ratios, error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=[f"{name}:{size}" for name in TIMED for size in (1, 8)])
    parser.add_argument("--bin", type=Path, default="build/bin")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["onnxruntime", "openvino"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--calls", type=int, default=24, help="in each round, at a batch of 1")
    parser.add_argument("--profile", action="store_true", help="also print where wick's time goes")
    parser.set_defaults(device="cpu")
    args = parser.parse_intermixed_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        results = [race(args, case, Path(folder)) for case in args.cases]
    print_means([ratios for ratios, _ in results], args.peers)
    sys.exit(any(error >= 1e-3 for _, error in results))


if __name__ == "__main__":
    main()
