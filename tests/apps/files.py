"""Writes small data sets, and reads what a run leaves behind."""

import json
import math
import random
import re
import struct
import zlib
from array import array
from pathlib import Path

TRAIN_COUNT, TEST_COUNT = 200, 30


def samples(count, size, seed):
    """Labels below 10, and pixels in which each class has its own band of bright rows."""
    draw = random.Random(seed)
    dim = bytes(value // 4 for value in range(256))
    for _ in range(count):
        label = draw.randrange(10)
        pixels = bytearray(draw.randbytes(size).translate(dim))
        band = size // 10
        pixels[label * band : (label + 1) * band] = b"\xff" * band
        yield label, bytes(pixels)


def write_mnist(folder, stem, rows):
    folder.mkdir(parents=True, exist_ok=True)
    images = struct.pack(">4I", 0x803, len(rows), 28, 28) + b"".join(pixels for _, pixels in rows)
    labels = struct.pack(">2I", 0x801, len(rows)) + bytes(label for label, _ in rows)
    (folder / f"{stem}-images-idx3-ubyte").write_bytes(images)
    (folder / f"{stem}-labels-idx1-ubyte").write_bytes(labels)


def write_cifar(path, rows, coarse=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(coarse + bytes([label]) + pixels for label, pixels in rows))


def write_data(root, count=TRAIN_COUNT):
    """MNIST, CIFAR-10 and CIFAR-100, where torchvision puts them."""
    write_mnist(root / "MNIST/raw", "train", list(samples(count, 784, 0)))
    write_mnist(root / "MNIST/raw", "t10k", list(samples(TEST_COUNT, 784, 1)))
    train, test = list(samples(count, 3072, 2)), list(samples(TEST_COUNT, 3072, 3))
    fifth = count // 5
    for part in range(5):
        write_cifar(root / f"cifar-10-batches-bin/data_batch_{part + 1}.bin", train[part * fifth :][:fifth])
    write_cifar(root / "cifar-10-batches-bin/test_batch.bin", test)
    write_cifar(root / "cifar-100-binary/train.bin", train, b"\0")
    write_cifar(root / "cifar-100-binary/test.bin", test, b"\0")


def split_safetensors(path):
    """Returns the metadata, and each tensor's key, dtype, shape and bytes."""
    content = Path(path).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header, data = json.loads(content[8:start]), content[start:]
    metadata = header.pop("__metadata__", {})
    return metadata, [(k, v["dtype"], v["shape"], data[slice(*v["data_offsets"])]) for k, v in header.items()]


def write_safetensors(path, tensors):
    """Takes them as split_safetensors() gives them."""
    header, content = {}, b""
    for key, dtype, shape, data in tensors:
        header[key] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [len(content), len(content) + len(data)],
        }
        content += data
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + content)


def read_safetensors(path):
    """Returns the metadata without the weights' checksum, and each tensor's values."""
    metadata, tensors = split_safetensors(path)
    metadata.pop("wick_checksum", None)
    codes = {"F32": "f", "I64": "q", "U8": "B"}
    return metadata, {key: array(codes[dtype], data) for key, dtype, _, data in tensors}


def checkpoint_checksum(path):
    """As docs/reference/formats.md defines it."""
    metadata, tensors = split_safetensors(path)
    names = {"F32": b"float32", "I64": b"int64", "U8": b"uint8"}
    parts = [
        key.encode() + names[dtype] + array("q", shape).tobytes() + data
        for key, dtype, shape, data in tensors
    ]
    parts += [f"{key}={value}\n".encode() for key, value in sorted(metadata.items()) if key != "checksum"]
    return f"{zlib.crc32(b''.join(parts)):08x}"


class Folder:
    """A run's folder."""

    def __init__(self, path):
        self.path = Path(path)

    def records(self, event=None):
        lines = (self.path / "metrics.jsonl").read_text().splitlines()
        return [record for record in map(json.loads, lines) if event in (None, record["event"])]

    def timeless_records(self):
        times = ("elapsed", "train_seconds")
        return [{key: value for key, value in r.items() if key not in times} for r in self.records()]

    def losses(self, epoch=None):
        return [step["loss"] for step in self.records("step") if epoch in (None, step["epoch"])]

    def steps_so_far(self):
        """While the run is going."""
        path = self.path / "metrics.jsonl"
        return path.read_text().count('"event":"step"') if path.exists() else 0

    def description(self):
        return json.loads((self.path / "run.json").read_text())

    def model_bytes(self):
        return (self.path / "model.safetensors").read_bytes()

    def weights(self):
        """All of the model's values in a row."""
        return [
            value
            for tensor in read_safetensors(self.path / "model.safetensors")[1].values()
            for value in tensor
        ]

    def checkpoint(self, name="checkpoint"):
        """Its metadata."""
        return read_safetensors(self.path / f"{name}.safetensors")[0]

    def names(self):
        """Its files', with one name for all event files."""
        return sorted({re.sub(r"(?<=tfevents).*", "", path.name) for path in self.path.iterdir()})

    def contents(self):
        return {path.name: path.read_bytes() for path in self.path.iterdir()}


def update_error(run, reference, start):
    """How far a run's weights are from the reference's, as a share of how far those moved."""
    return math.dist(run.weights(), reference.weights()) / math.dist(reference.weights(), start.weights())
