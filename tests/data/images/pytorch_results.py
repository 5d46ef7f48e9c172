"""Records small image files, and what PIL and torchvision make of them and of seeded pictures."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps
from torchvision import transforms
from torchvision.transforms import functional as F

from tests.data.pytorch_results import SAMPLES, draw, flip, resized_crop_draws
from tests.support.results import seeded, write_results


def picture(height, width, channels, seed=1):
    pixels = seeded((height, width, channels), seed, 0, 256).byte().numpy()
    return Image.fromarray(pixels.squeeze(2) if channels == 1 else pixels)


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def png_of_16_bit_colour(height, width):
    """PIL reads these, but doesn't write them."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    rows = seeded((height, width * 6), 2, 0, 256).byte().numpy()
    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 0))
    pixels = chunk(b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND")


def files():
    colour, grey = picture(3, 5, 3), picture(3, 5, 1)
    photo = picture(2, 2, 3).resize((11, 9), Image.Resampling.BILINEAR)
    thumbnail = saved(photo.convert("L").resize((1, 1)), "JPEG", optimize=True)
    bottom_up = saved(colour, "BMP")
    return {
        "colour.png": saved(colour, "PNG"),
        "alpha.png": saved(picture(3, 5, 4), "PNG"),
        "grey.png": saved(grey, "PNG"),
        "grey with alpha.png": saved(picture(3, 5, 2), "PNG"),
        "clear grey.png": saved(grey, "PNG", transparency=grey.getpixel((0, 0))),
        "one bit.png": saved(grey.convert("1"), "PNG"),
        "palette.png": saved(colour.quantize(7), "PNG", transparency=1),
        "16-bit colour.png": png_of_16_bit_colour(3, 5),
        "16-bit grey.png": saved(Image.fromarray(np.asarray(grey, np.uint16) * 256 + 99), "PNG"),
        "colour.bmp": bottom_up,
        "top down.bmp": bottom_up[:22] + struct.pack("<i", -3) + bottom_up[26:],
        "one bit.bmp": saved(grey.convert("1"), "BMP"),
        "palette.gif": saved(colour.quantize(7), "GIF", comment="a comment"),
        "colour.ppm": saved(colour, "PPM"),
        "grey.pgm": saved(grey, "PPM").replace(b"\n", b"\n# A comment\n", 1),
        "colour.jpg": saved(photo, "JPEG", optimize=True, exif=b"Exif\0\0" + thumbnail),
        "progressive.jpg": saved(photo, "JPEG", progressive=True, subsampling=0, restart_marker_blocks=1),
        "grey.jpg": saved(photo.convert("L"), "JPEG", optimize=True),
        "cmyk.jpg": saved(Image.merge("CMYK", [*photo.split(), photo.convert("L")]), "JPEG", optimize=True),
        "plain tables.jpg": saved(photo, "JPEG"),
        "lossy.webp": saved(photo, "WEBP"),
        "lossless with alpha.webp": saved(picture(3, 5, 4), "WEBP", lossless=True),
        "colour.tif": saved(colour, "TIFF", compression="tiff_lzw"),
        "alpha.tif": saved(picture(3, 5, 4), "TIFF"),
        "cmyk.tif": saved(Image.merge("CMYK", picture(3, 5, 4).split()), "TIFF"),
        "turned.tif": saved(grey, "TIFF", compression="packbits", exif=orientation(6)),
    }


def orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


def turned_files():
    """One for each orientation, in each format that may have one."""
    for value, kind in enumerate(["PNG", "PNG", "WEBP", "PNG", "PNG", "JPEG", "WEBP", "JPEG"], start=1):
        yield f"orientation {value}", saved(picture(2, 3, 3), kind, exif=orientation(value), optimize=True)


def decoded(file):
    image = Image.open(io.BytesIO(file))
    if image.mode == "I;16":  # PIL's own conversion makes all above 255 white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return [image.height, image.width, *image.convert("RGB").tobytes()]


def framed(height, width, stored_channels, size, resize, channels):
    image = picture(height, width, stored_channels).convert("RGB" if channels == 3 else "L")
    return zlib.crc32(F.center_crop(F.resize(image, resize or size), size).tobytes())


def framed_bicubic(height, width, size, resize, stretch):
    image = F.resize(
        picture(height, width, 3), [resize] * (1 + stretch), transforms.InterpolationMode.BICUBIC
    )
    return zlib.crc32(F.center_crop(image, size).tobytes())


def resized_crop(image, position, size, least_area):
    """torchvision's own transform, with wick's random numbers in place of its generator's."""
    with resized_crop_draws(position):
        return transforms.RandomResizedCrop(size, scale=(least_area, 1))(image)


def augmented():
    """Pictures from flat to tall, where many attempts fail."""
    for position in range(SAMPLES):
        image = resized_crop(picture(1 + 3 * position, 70 - 3 * position, 3, position), position, 12, 0.25)
        image = F.normalize(F.to_tensor(flip(image, *draw(position, 1)[:2])), 0.5, 0.25)
        yield zlib.crc32(image.numpy().tobytes())


# The picture's height, width and channels, then the Framing's size, resize and channels.
FRAMINGS = [
    (32, 32, 3, 32, 0, 3),
    (32, 32, 3, 64, 0, 3),
    (375, 500, 3, 224, 256, 3),
    (333, 97, 3, 28, 0, 1),
    (28, 28, 1, 32, 0, 3),
    (40, 41, 4, 40, 0, 3),
    (43, 40, 2, 40, 0, 1),
    (1, 1, 3, 5, 8, 3),
    (1, 300, 1, 7, 0, 1),
    (200, 300, 3, 1, 0, 3),
]

# The picture's height and width, then the Framing's size, resize and stretch.
BICUBIC = [(375, 500, 224, 235, 0), (9, 7, 30, 32, 0), (50, 211, 40, 40, 1), (20, 90, 30, 33, 1)]

if __name__ == "__main__":
    results = {}
    for name, file in files().items():
        results |= {name: list(file), f"{name} decoded": decoded(file)}
    for name, file in turned_files():
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
        results |= {name: list(file), f"{name} decoded": decoded(saved(upright, "BMP"))}
    for subsampling in range(3):
        photo = picture(9, 9, 3).resize((130, 110), Image.Resampling.BILINEAR)
        results[f"subsampling {subsampling}"] = list(
            saved(photo, "JPEG", quality=10, subsampling=subsampling, optimize=True)
        )
    results["framings"] = [[*case, framed(*case)] for case in FRAMINGS]
    results["bicubic"] = [[*case, framed_bicubic(*case)] for case in BICUBIC]
    results["resized crop, flip"] = list(augmented())
    write_results(__file__, results, digits=10)
