"""Writes image folders, and reads PNG files back."""

import os
import random
import struct
import zlib
from types import SimpleNamespace

COLOURS = {"blue": (30, 40, 220), "green": (40, 200, 50), "red": (210, 30, 40)}


def png(width, height, pixels, bits=8, palette=b""):
    """Of grey, RGB or RGBA samples, or of indices into a palette, row by row."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    row = len(pixels) // height
    rows = b"".join(b"\0" + pixels[start : start + row] for start in range(0, len(pixels), row))
    kind = 3 if palette else {1: 0, 3: 2, 4: 6}[8 * row // bits // width]
    header = struct.pack(">2I5B", width, height, bits, kind, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + (chunk(b"PLTE", palette) if palette else b"")
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def read_png(path):
    """Of 8 bits and without alpha. It checks each chunk's checksum."""
    content, chunks, at = path.read_bytes(), {}, 8
    while at < len(content):
        end = at + 8 + int.from_bytes(content[at : at + 4])
        assert zlib.crc32(content[at + 4 : end]) == int.from_bytes(content[end : end + 4])
        chunks[content[at + 4 : at + 8]], at = content[at + 8 : end], end + 4
    width, height, _, kind = struct.unpack(">2I2B", chunks[b"IHDR"][:10])
    step, stream = 3 if kind == 2 else 1, iter(zlib.decompress(chunks[b"IDAT"]))
    rows = [[0] * step * (width + 1)]
    for _ in range(height):
        method, row = next(stream), [0] * step
        for corner, up in zip(rows[-1], rows[-1][step:], strict=False):
            left = row[-step]
            nearest = min(
                (abs(left + up - corner - one), place, one) for place, one in enumerate((left, up, corner))
            )
            row.append((next(stream) + (0, left, up, (left + up) // 2, nearest[2])[method]) % 256)
        rows.append(row)
    pixels = b"".join(bytes(row[step:]) for row in rows[1:])
    return SimpleNamespace(width=width, height=height, pixels=pixels, palette=chunks.get(b"PLTE"))


def first_pixel(content):
    """Of an RGB file. Whatever a row's filter, the first pixel has nothing before it to differ from."""
    start = content.index(b"IDAT") + 4
    return tuple(zlib.decompressobj().decompress(content[start:])[1:4])


def write_picture(path, colour, seed=None):
    """Of one colour: with a seed, noisy and of any size."""
    draw = random.Random(seed)
    width, height = (40, 32) if seed is None else (draw.randint(20, 50), draw.randint(20, 50))
    noise = [0 if seed is None else draw.randint(-25, 25) for _ in range(width * height)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(png(width, height, bytes(value + shift for shift in noise for value in colour)))
    return path


def write_folder(root, names=tuple(COLOURS), count=10):
    """A class for each name, with the colours in their order."""
    for name, colour in zip(names, COLOURS.values(), strict=False):
        for number in range(count):
            write_picture(root / os.fsdecode(name) / f"{number}.png", colour, f"{root.name}{colour}{number}")
    return root
