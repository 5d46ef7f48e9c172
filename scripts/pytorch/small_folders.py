"""Fine-tunes ResNet-18 on three small folders with `wick train` and with fastai's `fine_tune`.

    python small_folders.py --bin build/bin --data data --fashion /usr/share/datasets/fashion-mnist

wick gets no flags but the data, the weights and the pictures' size. fastai keeps its defaults too. It gets
the same weights and as many epochs as wick chose, once with its own batch and once with wick's.
The folders are cut from CIFAR-10, CIFAR-100 and Fashion-MNIST.
"""

import argparse
import gzip
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

WEIGHTS = "timm/resnet18.a1_in1k"
TEST_PICTURES = 400
FASTAI_BATCH = 64

Labelled = tuple[np.ndarray, np.ndarray]
Result = tuple[float, float, float]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of wick's programs")
    parser.add_argument("--data", type=Path, required=True, help="it holds CIFAR's binary versions")
    parser.add_argument("--fashion", type=Path, required=True, help="the folder of Fashion-MNIST's files")
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--threads", type=int, default=1)
    return parser.parse_args()


def cifar(path: Path, label_bytes: int) -> Labelled:
    rows = np.fromfile(path, np.uint8).reshape(-1, label_bytes + 3072)
    return rows[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), rows[:, label_bytes - 1]


def fashion(folder: Path) -> Labelled:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    return read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28), read("t10k-labels-idx1-ubyte.gz", 8)


def write_folders(args: argparse.Namespace, root: Path) -> Iterator[Path]:
    """Each class's first pictures are for training, and its next ones for testing."""
    for name, (images, labels), classes, count in (
        ("cifar10-4x25", cifar(args.data / "cifar-10-batches-bin/test_batch.bin", 1), range(4), 25),
        ("fashion-10x10", fashion(args.fashion), range(10), 10),
        ("cifar100-10x30", cifar(args.data / "cifar-100-binary/train.bin", 2), range(10), 30),
    ):
        for label in classes:
            for number, image in enumerate(images[labels == label][: count + TEST_PICTURES // len(classes)]):
                folder = root / name / ("train" if number < count else "test") / f"class{label}"
                folder.mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(folder / f"{number}.png")
        yield root / name


def summarize(probabilities: np.ndarray, labels: np.ndarray) -> Result:
    """The accuracy and the mean probability of the best guess, both in percent, and the loss."""
    return (
        100 * float((probabilities.argmax(1) == labels).mean()),
        100 * float(probabilities.max(1).mean()),
        float(-np.log(probabilities[np.arange(len(labels)), labels]).mean()),
    )


def with_wick(args: argparse.Namespace, folder: Path, seed: int) -> tuple[Result, dict[str, int]]:
    """Also returns the run's settings."""

    def wick(*words: object) -> str:
        command = [args.bin / "wick", *words, "--device", "cpu", "--threads", args.threads]
        return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, text=True).stdout

    run = folder.with_name(f"{folder.name}-run{seed}")
    given = ["--data", folder, "--weights", f"hf:{WEIGHTS}", "--image-size", args.size]
    wick("train", *given, "--seed", seed, "--out", run)
    lines = wick("predict", run, folder / "test", "--json", "--top", 1000).splitlines()
    rows = [{guess["class"]: guess["probability"] for guess in json.loads(line)["top"]} for line in lines]
    classes = sorted(rows[0])
    labels = np.array([classes.index(Path(json.loads(line)["file"]).parent.name) for line in lines])
    probabilities = np.array([[row[name] for name in classes] for row in rows])
    return summarize(probabilities, labels), json.loads((run / "run.json").read_text())["settings"]


def with_fastai(args: argparse.Namespace, folder: Path, seed: int, epochs: int, batch: int) -> Result:
    import torch
    from fastai.vision import all as vision
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    def resnet18(**_: object) -> torch.nn.Module:
        model = vision.resnet18()
        model.load_state_dict(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
        return model

    vision.model_meta[resnet18] = vision.model_meta[
        vision.resnet18
    ]  # Its layer groups and its normalization.
    torch.set_num_threads(args.threads)
    vision.set_seed(seed)
    loaders = vision.ImageDataLoaders.from_folder(
        folder, valid="test", item_tfms=vision.Resize(args.size), bs=batch, num_workers=0, device="cpu"
    )
    learner = vision.vision_learner(loaders, resnet18)
    # Scoring each epoch changes nothing, and would take longer than the training.
    unscored = vision.Callback(before_validate=lambda _: vision.stop(vision.CancelValidException))
    with learner.no_bar(), learner.no_logging():
        learner.fine_tune(epochs - 1, cbs=unscored)  # It adds a frozen one.
        probabilities, labels = learner.get_preds()
    return summarize(probabilities.numpy(), labels.numpy())


def main() -> None:
    args = parse()
    print("| Folder | Epochs | Program | Accuracy, by seed | Confidence | Loss |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for folder in write_folders(args, Path(root)):
            ours, settings = zip(*(with_wick(args, folder, seed) for seed in args.seeds), strict=True)
            epochs, batch = settings[0]["epochs"], settings[0]["batch_size"]
            rows = {f"wick, batch {batch}": ours} | {
                f"fastai, batch {size}": [
                    with_fastai(args, folder, seed, epochs, size) for seed in args.seeds
                ]
                for size in (FASTAI_BATCH, batch)
            }
            for program, results in rows.items():
                accuracies = ", ".join(f"{result[0]:.1f}%" for result in results)
                _, confidence, loss = np.mean(results, 0)
                cells = [folder.name, epochs, program, accuracies, f"{confidence:.1f}%", f"{loss:.2f}"]
                print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
