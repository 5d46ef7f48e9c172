"""The calls that race.py times: one or more for each of the runner's functions, at real networks' sizes."""

import math
import random
from collections.abc import Iterator

import torch
from calls import Call
from functions import functional, variable, weights_of

# Feature maps of ResNet-50, ConvNeXt-T, EfficientNet-B0 and a U-Net, and of the apps' networks.
LARGE_IMAGES = [(16, 64, 56, 56), (16, 256, 28, 28), (16, 96, 56, 56), (32, 240, 14, 14), (4, 64, 128, 128)]
SMALL_IMAGES = [(1, 32, 14, 14), (2, 16, 16, 16), (1, 128, 8, 8), (4, 32, 8, 8)]
# The batch, the length and the width of ViT-B, BERT, GPT-2 and Whisper-tiny, and of small models.
LARGE_TOKENS = [(16, 197, 768), (16, 128, 768), (2, 1024, 768), (4, 1500, 384)]
SMALL_TOKENS = [(1, 16, 256), (2, 32, 128), (1, 65, 192)]
LARGE_VOCABULARIES, SMALL_VOCABULARIES = [30522, 32000, 50257], [65, 256, 1000]

Rows = Iterator[tuple[str, Call]]


class Sizes:
    """One draw of shapes. Each use of a property makes a new tensor."""

    def __init__(self, seed: int, is_large: bool) -> None:
        dice = random.Random(seed)
        self.is_large = is_large
        self.image_shape = dice.choice(LARGE_IMAGES if is_large else SMALL_IMAGES)
        self.token_shape = dice.choice(LARGE_TOKENS if is_large else SMALL_TOKENS)
        self.vocabulary = dice.choice(LARGE_VOCABULARIES if is_large else SMALL_VOCABULARIES)
        self.channels, self.width = self.image_shape[1], self.token_shape[2]
        self.rows = dice.choice([128, 256]) if is_large else dice.choice([1, 8])

    @property
    def images(self) -> torch.Tensor:
        return variable(*self.image_shape)

    @property
    def tokens(self) -> torch.Tensor:
        return variable(*self.token_shape)

    @property
    def positive(self) -> torch.Tensor:
        return (torch.rand(self.token_shape) * 0.9 + 0.05).requires_grad_()

    @property
    def mask(self) -> torch.Tensor:
        return torch.rand(self.token_shape) < 0.5

    @property
    def logits(self) -> torch.Tensor:
        return variable(self.rows, self.vocabulary)

    @property
    def volumes(self) -> torch.Tensor:
        return variable(2, 32, 16, 32, 32) if self.is_large else variable(1, 8, 4, 8, 8)


def row(name: str, *args: object, **kwargs: object) -> tuple[str, Call]:
    """What follows a comma in the name tells rows of one function apart."""
    return name, Call(name.split(",", maxsplit=1)[0], args, kwargs)


def layer(name: str, *args: object, **kwargs: object) -> tuple[str, Call]:
    return name, functional(name.split(",", maxsplit=1)[0], *args, **kwargs)


def elementwise(s: Sizes) -> Rows:
    unary = "abs sign square exp expm1 sin cos tanh sigmoid erf floor ceil round neg isnan isfinite"
    yield from (row(name, s.tokens) for name in unary.split())
    yield from (row(name, s.positive) for name in ("sqrt", "rsqrt", "reciprocal", "log", "log1p"))
    yield from (row(name, s.tokens, s.positive) for name in ("add", "sub", "mul", "div.no_rounding_mode"))
    yield from (
        row(name, s.tokens, s.tokens) for name in ("maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge")
    )
    yield from (row(name, s.mask, s.mask) for name in ("logical_and", "logical_or"))
    yield from (row(name, s.tokens, 0.5) for name in ("clamp_min", "clamp_max"))
    yield from (row(name, s.tokens, s.tokens, s.positive) for name in ("addcmul", "addcdiv", "lerp"))
    yield row("add, broadcast", s.images, variable(s.channels, 1, 1))
    yield row("mul, by channel", s.images, variable(s.image_shape[0], s.channels, 1, 1))
    yield row("logical_not", s.mask)
    yield row("pow", s.positive, 1.7)
    yield row("pow, cube", s.tokens, 3)
    yield row("clamp", s.tokens, -1.0, 1.0)
    yield row("where", s.tokens, s.mask, s.tokens)
    yield row("masked_fill", s.tokens, s.mask, 0.0)
    for name in ("relu", "relu6", "silu", "hardswish", "hardsigmoid", "leaky_relu", "gelu", "softplus"):
        yield layer(name, s.tokens)
    yield layer("gelu, tanh", s.tokens, approximate="tanh")


def makers(s: Sizes) -> Rows:
    count = math.prod(s.token_shape)
    yield from (row(name, s.token_shape) for name in ("zeros", "ones"))
    yield from (row(name, s.tokens.detach()) for name in ("zeros_like", "ones_like"))
    yield row("full", s.token_shape, 0.5)
    yield row("fill", s.tokens.detach(), 0.5)
    yield row("eye", s.width)
    yield row("arange", count)
    yield row("linspace", 0, 1, count)
    yield layer("one_hot", torch.randint(s.vocabulary, [s.rows]), s.vocabulary)


def reductions(s: Sizes) -> Rows:
    for name in ("sum", "mean", "amax", "amin", "logsumexp", "var", "std", "argmax", "argmin", "cumsum"):
        yield row(name, s.tokens, -1)
    yield from (row(name, s.mask, -1) for name in ("any", "all"))
    yield from (row(f"{name}.reduction_no_dim", s.tokens) for name in ("max", "min"))
    yield from (row(f"{name}.reduction_with_dim", s.tokens, -1) for name in ("max", "min"))
    yield from (row(name, variable(*s.token_shape, scale=0.05, mean=1), -1) for name in ("prod", "cumprod"))
    yield row("sum, over samples", s.tokens, [0, 1])
    yield row("mean, over pixels", s.images, [2, 3])
    yield row("argmax, over channels", s.images, 1)
    yield row("norm", s.tokens, 2, -1)
    yield row("norm.inf", s.tokens, math.inf, -1)
    yield row("sort", s.tokens)
    yield row("topk", s.logits, 50)
    yield row("multinomial", s.logits.detach().softmax(1), 1)
    yield row("multinomial, replacing", s.logits.detach().softmax(1), 32, True)
    yield row("multinomial, distinct", s.logits.detach().softmax(1), 8)
    square = torch.randn(2, 96 if s.is_large else 12, 96 if s.is_large else 12)
    yield row("linalg.eigh", square[0] @ square[0].T)


def movements(s: Sizes) -> Rows:
    batch, length, width = s.token_shape
    yield from (row(name, s.tokens, [-1, width]) for name in ("view", "reshape"))
    yield from (row(name, s.tokens, 0) for name in ("squeeze", "unsqueeze", "unbind"))
    yield from (row(name, s.tokens) for name in ("clone", "contiguous", "tril", "triu"))
    yield from (row(name, [s.tokens, s.tokens], 1) for name in ("cat", "stack"))
    yield row("cat, channels", [s.images, s.images], 1)
    yield row("flatten", s.images, 1)
    yield row("permute", s.tokens, [2, 0, 1])
    yield row("transpose", s.tokens, 1, 2)
    yield row("expand", variable(1, length, width), [batch + 1, -1, -1])
    yield row("repeat", s.tokens, [2, 1, 1])
    yield row("select", s.tokens, 1, 0)
    yield row("chunk", s.tokens, 2, -1)
    yield row("split", s.tokens, width // 4, -1)
    yield row("split.list_args", s.tokens, [32, width - 32], -1)
    yield row("unfold", s.tokens, 1, 4, 2)
    yield row("flip", s.images, [3])
    yield row("roll", s.images, [3, 3], [2, 3])
    yield layer("pixel_shuffle", s.images, 2)
    for mode in ("constant", "reflect", "replicate"):
        yield layer(f"pad.{mode}", s.images, [1, 1, 1, 1], mode)
    yield layer("pad.replicate_negative", s.images, [2, -1, 2, -1], "replicate")


def indexing(s: Sizes) -> Rows:
    batch, length, width = s.token_shape
    places = torch.randint(width, [batch, length, width // 4])
    pairs = [torch.randint(size, [batch * length]) for size in (batch, length)]
    yield row("gather", s.tokens, 2, places)
    yield from (
        row(name, s.tokens, 2, places, variable(*places.shape)) for name in ("scatter", "scatter_add")
    )
    yield row("index_select", s.tokens, 1, torch.randperm(length)[: length // 2])
    yield row("index", s.tokens, pairs)
    yield row("index, elements", s.logits, [torch.arange(s.rows), torch.randint(s.vocabulary, [s.rows])])
    yield row("index_put", s.tokens, pairs, variable(batch * length, width))
    yield row("index_put, accumulating", s.tokens, pairs, variable(batch * length, width), True)
    yield row("masked_select", s.tokens, s.mask)
    yield layer("embedding", variable(s.vocabulary, width), torch.randint(s.vocabulary, [batch, length]))
    for mode in ("nearest", "bilinear", "bicubic"):
        yield layer(f"interpolate.{mode}", s.images, scale_factor=2.0, mode=mode)
        grid = variable(s.image_shape[0], *s.image_shape[2:], 2, scale=0.5)
        yield layer(f"grid_sample, {mode}", s.images, grid, mode=mode, align_corners=False)
    yield layer("interpolate.linear", s.tokens, scale_factor=2.0, mode="linear")
    yield layer("interpolate.trilinear", s.volumes, scale_factor=2.0, mode="trilinear")


def products(s: Sizes) -> Rows:
    batch, length, width = s.token_shape
    channels, depth = s.channels, s.volumes.shape[1]
    heads = [variable(batch, width // 64, length, 64) for _ in "qkv"]
    yield row("matmul", heads[0], variable(batch, width // 64, 64, min(length, 256)))
    yield row("einsum", [variable(batch, min(length, 256), width // 64, 64) for _ in "qk"], "bqhd,bkhd->bhqk")
    yield layer("linear", s.tokens, variable(width, width), variable(width))
    yield layer("linear, one row", variable(1, width), variable(4 * width, width), variable(4 * width))
    yield layer("scaled_dot_product_attention", *heads)
    yield layer("scaled_dot_product_attention, causal", *heads, is_causal=True)
    yield layer("conv1d", variable(batch, width // 2, length), variable(width // 2, width // 2, 3), padding=1)
    yield layer("conv2d", s.images, variable(channels, channels, 3, 3), padding=1)
    yield layer("conv2d, 1x1", s.images, variable(channels, channels, 1, 1))
    yield layer("conv2d, grouped", s.images, variable(channels, 8, 3, 3), padding=1, groups=channels // 8)
    yield layer("conv2d, depthwise", s.images, variable(channels, 1, 7, 7), padding=3, groups=channels)
    yield layer("conv2d, same", s.images, variable(32, channels, 4, 4), padding="same")
    yield layer("conv_transpose2d", s.images, variable(channels, channels // 2, 2, 2), stride=2)
    yield layer("conv3d", s.volumes, variable(depth, depth, 3, 3, 3), variable(depth), padding=1)
    steps, samples, hidden = (64, 32, width // 3) if s.is_large else (length, batch, width // 4)
    for kind in ("LSTM", "GRU"):
        args = variable(steps, samples, hidden), weights_of(kind, hidden, hidden)
        yield row(kind, *args)
        # A batch is padded to its longest sequence.
        lengths = torch.cat([torch.tensor([steps]), torch.randint(1, steps + 1, [samples - 1])])
        yield row(f"{kind}, with lengths", *args, lengths=lengths)


def pools_and_norms(s: Sizes) -> Rows:
    for pool in ("max", "avg", "adaptive_avg"):
        for suffix, x in (("1d", s.tokens), ("2d", s.images), ("3d", s.volumes)):
            yield layer(f"{pool}_pool{suffix}", x, 2)
    yield layer("max_pool2d, 3x3", s.images, 3, 2, 1)
    yield layer("adaptive_avg_pool2d, global", s.images, 1)
    affine = variable(s.channels), variable(s.channels)
    yield layer("batch_norm", s.images, torch.zeros(s.channels), torch.ones(s.channels), *affine, True)
    yield layer("group_norm", s.images, 8, *affine)
    yield layer("layer_norm", s.tokens, [s.width], variable(s.width), variable(s.width))
    yield layer("normalize", s.tokens, 2.0, -1)
    yield from (row(name, s.tokens, -1) for name in ("softmax", "log_softmax"))
    yield row("softmax, over channels", s.images, 1)


def losses(s: Sizes) -> Rows:
    batch, _, height, width = s.image_shape
    yield from (
        layer(name, s.logits, torch.randint(s.vocabulary, [s.rows])) for name in ("cross_entropy", "nll_loss")
    )
    head = variable(s.rows, s.width), variable(s.vocabulary, s.width, scale=0.02)
    yield layer("linear_cross_entropy", *head, torch.randint(s.vocabulary, [s.rows]))
    yield layer(
        "cross_entropy, over pixels",
        variable(batch, 21, height, width),
        torch.randint(21, [batch, height, width]),
    )
    for name in ("mse_loss", "l1_loss", "smooth_l1_loss", "binary_cross_entropy_with_logits", "kl_div"):
        yield layer(name, s.tokens, s.positive.detach())
    yield layer("binary_cross_entropy", s.positive, s.positive.detach())


def rows(sizes: Sizes) -> Rows:
    for group in (elementwise, makers, reductions, movements, indexing, products, pools_and_norms, losses):
        yield from group(sizes)
