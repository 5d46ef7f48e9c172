"""wick's GPT-2 beside transformers' and PyTorch's, on the CPU.

published  Logits, greedy text, ten AdamW steps and the perplexity after them, from published weights.
step       The time and the memory of a training step of 1,024 tokens a window.
generate   The tokens a second of greedy text.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from gpt2 import adamw
from speed import KEEP_HEAP
from transformers import AutoTokenizer, GPT2LMHeadModel

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "scripts"))

from gpt2_runs import steady_speed, write_random_shards, write_shard  # noqa: E402

MODELS = ["openai-community/gpt2", "distilbert/distilgpt2"]
PROMPTS = ["The lighthouse keeper opened the door and", "def fibonacci(n):\n", "Größe heißt 大きさ, and"]


def run(*command: object) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result


def greedy(
    args: argparse.Namespace, name: str, prompt: str, *flags: object
) -> subprocess.CompletedProcess[str]:
    fixed = ["--device", "cpu", "--temperature", 0, "--tokens", args.tokens]
    return run(args.bin / "wick", "generate", f"hf:{name}", prompt, *fixed, *flags)


def compare_text(args: argparse.Namespace, name: str, folder: Path) -> bool:
    model, tokenizer = GPT2LMHeadModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    same, worst = 0, 0.0
    for prompt in PROMPTS:
        text = greedy(args, name, prompt, "--logits", folder / "logits.npz", "--overwrite").stdout
        theirs = model.generate(
            **tokenizer(prompt, return_tensors="pt"),
            max_new_tokens=args.tokens,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        same += text == tokenizer.decode(theirs.sequences[0], skip_special_tokens=True) + "\n"
        expected = torch.cat(theirs.logits).numpy()
        worst = max(
            worst, np.abs(np.load(folder / "logits.npz")["logits"] - expected).max() / np.abs(expected).max()
        )
    print(f"{name}: {same} of {len(PROMPTS)} texts are equal; logits differ by {worst:.1e} of the largest")
    return same == len(PROMPTS) and worst < 2e-5


def compare_training(args: argparse.Namespace, name: str, folder: Path) -> bool:
    steps, batch, length, lr = 10, 2, 48, 1e-4
    tokens = torch.tensor(
        AutoTokenizer.from_pretrained(name)((ROOT / "docs/architecture.md").read_text()).input_ids
    )
    train, test = tokens[: steps * batch * length + 1], tokens[-2 * length - 10 :]
    write_shard(folder / "train.bin", train.tolist())
    write_shard(folder / "val.bin", test.tolist())
    flags = [
        "--weights",
        f"hf:{name}",
        "--data",
        folder,
        "--out",
        folder / "run",
        "--overwrite",
        "--device",
        "cpu",
    ]
    flags += ["--length", length, "--step-tokens", batch * length, "--lr", lr, "--warm-up", 2]
    run(args.bin / "wick-gpt2", *flags)
    *ours, epoch = map(json.loads, (folder / "run/metrics.jsonl").read_text().splitlines())

    model = GPT2LMHeadModel.from_pretrained(name).eval()
    optimizer = adamw(model)

    def summed_loss(model: torch.nn.Module, windows: torch.Tensor) -> torch.Tensor:
        logits = model(windows[:, :-1]).logits
        return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten(), reduction="sum")

    order = torch.randperm(steps * batch, generator=torch.Generator().manual_seed(0))
    worst = 0.0
    for step, windows in enumerate(train.unfold(0, length + 1, length)[order].split(batch)):
        for group in optimizer.param_groups:
            group["lr"] = lr * (
                (step + 1) / 2 if step < 2 else (1 + math.cos(math.pi * (step - 2) / (steps - 2))) / 2
            )
        loss = summed_loss(model, windows) / (batch * length)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        worst = max(worst, abs(ours[step]["loss"] / loss.item() - 1))

    errors = []
    for trained in (model, GPT2LMHeadModel.from_pretrained(folder / "run")):
        with torch.no_grad():
            total = sum(
                summed_loss(trained, test[None, at : at + length + 1]).item()
                for at in range(0, len(test) - 1, length)
            )
        errors.append(abs(epoch["test_metrics"]["perplexity"] / math.exp(total / (len(test) - 1)) - 1))
    print(
        f"{name}: {steps} losses differ by at most {worst:.1e}, and the perplexity by {errors[0]:.1e};",
        end=" ",
    )
    print(f"by {errors[1]:.1e} with wick's run in transformers")
    return bool(max(worst, *errors) < 1e-4)


def published(args: argparse.Namespace, folder: Path) -> bool:
    verdicts = [
        compare(args, name, folder) for name in args.models for compare in (compare_text, compare_training)
    ]
    return all(verdicts)


def measure(command: list[object], steps: int, environment: dict[str, str]) -> tuple[float, float]:
    """The tokens a second, and the most gigabytes that the process has held by its last step."""
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        assert process.stdout is not None
        lines = []
        for line in process.stdout:
            lines.append(line)
            if line.startswith(f"Step {steps}"):
                status = Path(f"/proc/{process.pid}/status").read_text()
                process.kill()
                return steady_speed("".join(lines)), int(
                    re.findall(r"VmHWM:\s*(\d+)", status)[0]
                ) * 1024 / 1e9
    sys.exit(f"{command[0]} ended early")


def step(args: argparse.Namespace, folder: Path) -> bool:
    flags = ["--device", "cpu", "--batch-size", args.batch_size, "--max-steps", args.steps + 1]
    data = write_random_shards(folder / "shards", args.batch_size * (args.steps + 1))
    peer = [sys.executable, "-B", Path(__file__).with_name("gpt2.py"), *flags]
    commands = {
        "wick": [args.bin / "wick-gpt2", *flags, "--data", data, "--out", folder / "run"],
        "eager": peer,
        "compiled": [*peer, "--compile"],
    }
    for name in args.sides:
        speed, memory = measure(
            commands[name], args.steps, KEEP_HEAP if args.keep_heap and name != "wick" else {}
        )
        print(f"{name}: {speed:.0f} tokens/s, {memory:.2f} GB", flush=True)
    return True


def generate(args: argparse.Namespace, _: Path) -> bool:
    for name in args.models:
        model = GPT2LMHeadModel.from_pretrained(name)
        prompt = AutoTokenizer.from_pretrained(name)(PROMPTS[0], return_tensors="pt")
        model.generate(**prompt, max_new_tokens=4, do_sample=False)
        start = time.perf_counter()
        model.generate(**prompt, max_new_tokens=args.tokens, min_new_tokens=args.tokens, do_sample=False)
        theirs = args.tokens / (time.perf_counter() - start)
        print(f"{name}: transformers in fp32 makes {theirs:.1f} tokens/s", end="")
        for precision in ("fp32", "bf16"):
            report = greedy(args, name, PROMPTS[0], "--speed", "--precision", precision).stderr
            ours = float(re.findall(r"([\d.]+) a second", report)[0])
            print(f"; wick in {precision} {ours:.1f}, {ours / theirs:.2f}x", end="")
        print()
    return True


def main() -> None:
    commands = {command.__name__: command for command in (published, step, generate)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("--bin", type=Path, default="build/bin")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--tokens", type=int, default=64, help="to generate")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--steps", type=int, default=3, help="of which the later half is timed")
    parser.add_argument("--sides", nargs="+", default=["wick", "eager", "compiled"])
    parser.add_argument(
        "--keep-heap", action="store_true", help="saves PyTorch page faults, and costs it memory"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not commands[args.command](args, Path(folder)))


if __name__ == "__main__":
    main()
