"""Each of the backend's operators, against PyTorch's. WICK_SEEDS=N draws the inputs N times."""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from backend_checks import compare

# Each takes images x and y [N, 4, H, W], filters w [6, 4, 3, 3], a vector v [4] and indices i [N, H].
LAYERS = [
    lambda x, w, **_: F.conv2d(x, w, w[:, 0, 0, 0], (2, 1), (1, 2), (1, 2)),
    lambda x, w, **_: F.conv2d(x, w[:, :2, :2], padding="same", groups=2),
    lambda x, w, **_: F.conv2d(x[0], w, padding="valid"),
    lambda x, w, **_: F.conv1d(x.flatten(2), w.flatten(2), stride=2, padding=3),
    lambda x, w, **_: F.conv3d(x[:, None], w[:, None], padding=(1, 0, 1), stride=(1, 2, 1)),
    lambda x, w, **_: F.conv_transpose2d(x, w[:4], None, 2, 1, (1, 0), 2),
    lambda x, w, v, **_: F.linear(x.permute(0, 2, 3, 1), w[:4, :, 0, 0], v),
    lambda x, y, **_: (x @ y.mT, torch.bmm(x[0], y[0].mT), torch.mm(x[0, 0].T, y[0, 0])),
    lambda w, v, **_: torch.addmm(v, w[:, :, 0, 0], w[:4, :, 1, 1], beta=0.5, alpha=2),
    lambda x, y, **_: torch.baddbmm(x[0, :, :, :1].detach().log(), x[0], y[0].mT, beta=0),
    lambda x, y, **_: torch.einsum("nchw,ndhw->ncd", x, y),
    lambda x, y, **_: F.scaled_dot_product_attention(x, y[:, :, 1:], y[:, :, :-1], is_causal=True),
    lambda x, y, **_: F.scaled_dot_product_attention(x, y, y, x[:1] @ y[:1].mT, scale=0.3),
    lambda x, y, **_: F.scaled_dot_product_attention(x, y[:, :2], y[:, 2:], x @ y.mT > 0, enable_gqa=True),
    lambda w, i, **_: (F.embedding(i, w.flatten(1)), F.embedding(i, w.flatten(1), padding_idx=-4)),
    lambda x, v, **_: (
        F.batch_norm(x, None, None, v, -v, True),
        F.batch_norm(x[:, :, None], None, None, training=True),
    ),
    lambda x, y, **_: F.layer_norm(x, x.shape[2:], y[0, 0], y[0, 1], 0.1),
    lambda x, v, **_: (F.group_norm(x, 2, v, -v), F.instance_norm(x, weight=v, eps=0.1)),
    lambda x, y, **_: (F.rms_norm(x, x.shape[2:], y[0, 0]), F.normalize(x)),
    lambda x, **_: (x.softmax(1), x.log_softmax(-1), x.bfloat16().softmax(0, dtype=torch.float32)),
    lambda x, i, **_: F.cross_entropy(x[..., 0], i, ignore_index=1, label_smoothing=0.1),
    lambda x, i, **_: [F.cross_entropy(x[..., 0], i, reduction=each) for each in ("sum", "none")],
    lambda x, i, **_: F.cross_entropy(x[..., 0], i * 0 - 100),
    lambda x, **_: (F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool2d(x, (2, 3), dilation=2)),
    lambda x, **_: (F.max_pool1d(x[0], 2), F.max_pool3d(x.contiguous(), 2, 1), F.avg_pool1d(x[0], 3, 2, 1)),
    lambda x, **_: (F.avg_pool2d(x, 3, 2, 1, True, False), F.avg_pool2d(x, 2, divisor_override=3)),
    lambda x, **_: (F.adaptive_avg_pool2d(x, (2, None)), F.adaptive_avg_pool1d(x[0], 3)),
    lambda x, **_: (F.avg_pool3d(x, (1, 2, 3)), F.adaptive_avg_pool3d(x, (3, 2, 1))),
    lambda x, **_: [F.pad(x, (1, 2, -1, 0), mode) for mode in ("constant", "reflect", "replicate")],
    lambda x, **_: (F.pad(x, (0, 0, 0, 0, 1, 1), value=2.5), F.pixel_shuffle(x, 2)),
    lambda x, **_: [F.interpolate(x, None, 1.7, mode) for mode in ("nearest", "bilinear", "bicubic")],
    lambda x, **_: F.interpolate(x, (4, 13), mode="bilinear", align_corners=True),
    lambda x, **_: [F.interpolate(x[0], 11, mode=mode) for mode in ("nearest", "linear")],
    lambda x, **_: [F.interpolate(x[None], 3, mode=mode) for mode in ("nearest", "trilinear")],
]
UNARY = "neg abs floor ceil round exp expm1 erf sin cos tanh isnan logical_not sigmoid square relu"
ACTIVATIONS = "silu mish hardswish selu elu celu leaky_relu relu6 hardsigmoid gelu softplus"
ELEMENTS = [
    lambda x, **_: [getattr(torch, name)(x) for name in UNARY.split()],
    lambda x, **_: [getattr(F, name)(x * 4) for name in ACTIVATIONS.split()],
    lambda x, **_: [
        f(x * x + 0.1) for f in (torch.reciprocal, torch.sqrt, torch.rsqrt, torch.log, torch.log1p)
    ],
    lambda x, **_: (F.elu(x, 0.3), F.celu(x, 2), F.leaky_relu(x, 0.2), F.softplus(x, 2, 1)),
    lambda x, **_: (F.gelu(x, approximate="tanh"), F.hardtanh(x * 5, 0, 6), F.silu(x + 1, inplace=True)),
    lambda x, y, **_: (
        torch.add(x, y, alpha=2),
        torch.sub(x, 3, alpha=0.5),
        1 - x,
        torch.rsub(x, y, alpha=3),
    ),
    lambda x, y, **_: (x * y, x / (y * y + 1), 2 / x.exp(), x**3, x.exp() ** y, x.addcmul(x, y, value=2)),
    lambda x, y, **_: (x.maximum(y), x.minimum(y), x.clamp(-0.5, 1), x.clamp(max=0), x.clamp_min(0.1)),
    lambda x, y, **_: (torch.where(x > y, x, 0.5), torch.where(x <= 0, x, y), x.masked_fill(y < 0, -1e9)),
    lambda x, y, **_: [(x + 1).round() == 1, (x + 1).round() != y.round(), x * 2 >= y, (x * 9).long() * 2],
    lambda x, **_: (x.sum(), x.sum((0, -1), True), x.mean((2, 3)), (x * 2 > 0).sum(1), x.cumsum(2)),
    lambda x, **_: (x.amax(1), x.amin((0, 2), True), x.var(1), x.var(False), x.std((1, 2), correction=2)),
    lambda x, **_: (x.norm(dim=1), torch.linalg.vector_norm(x, 1, (2, 3), True), x.half().float()),
]
ARRANGEMENTS = [
    lambda x, **_: (x.reshape(-1, 2) + 1, x[:1].squeeze() + 1, x.flatten(1).unflatten(1, (2, -1)) + 1),
    lambda x, v, **_: (
        v[:, None, None].expand_as(x) + 1,
        x.transpose(1, 3).contiguous(),
        x[0, 0].t().clone(),
    ),
    lambda x, **_: (
        x[..., 1:-1:2, -1] + 1,
        x[...] * x.detach(),
        x.unfold(2, 3, 2) + 1,
        x.narrow(1, 1, 2) + 1,
    ),
    lambda x, **_: [part + 1 for part in (*x.chunk(3, 1), *x.split([1, 3], 1), *x.unbind(1))],
    lambda x, y, **_: (torch.cat([x, y], -2), torch.stack([x, y], 2), x.repeat(2, 1, 1, 2, 1)),
    lambda x, **_: (x.flip(1, 3), x.roll((1, -2), (2, 3)), x.roll(5), x.tril(1), x.triu(-1)),
    lambda x, i, **_: (x[:, i], x[:, i, :, -i], x.index_select(1, i[0]), x[..., 0].gather(1, i[:, None])),
]
# wick has the operator, but not with these arguments.
REFUSED = [
    lambda x, y, **_: torch.div(x * 9, y.exp(), rounding_mode="floor"),
    lambda x, **_: F.hardtanh(x, -1, 1),
    lambda x, **_: x.round(decimals=1),
    lambda x, y, **_: x.clamp(min=y),
    lambda x, **_: F.pad(x, (1, 1, 1, 1), "circular"),
    lambda x, **_: F.interpolate(x, scale_factor=(2, 3)),
    lambda x, **_: F.interpolate(x, 3, mode="bilinear", antialias=True),
    lambda w, i, **_: F.embedding(i, w.flatten(1), scale_grad_by_freq=True),
    lambda x, v, i, **_: F.cross_entropy(x[..., 0], i, v.detach().exp()),
    lambda x, **_: (x + 1).double().sin(),
    lambda x, **_: (x.detach() + 1).bfloat16().view(torch.float16),
    lambda x, **_: (x + 1)[:0].sum(0),
]


def compare_on_random_inputs(function):
    for seed in range(int(os.getenv("WICK_SEEDS", "1"))):
        dice = random.Random(f"{seed} {function.__code__.co_names}")
        torch.manual_seed(dice.getrandbits(32))
        shape = (dice.randint(2, 3), 4, dice.randint(5, 9), dice.randint(5, 9))
        order = dice.choice([torch.contiguous_format, torch.channels_last])
        x, y, w = (torch.randn(each).to(memory_format=order) for each in (shape, shape, (6, 4, 3, 3)))
        inputs = x, y, w, torch.randn(4), torch.randint(4, (shape[0], shape[2]))
        # Every second draw has symbolic sizes.
        yield compare(lambda x, y, w, v, i: function(x=x, y=y, w=w, v=v, i=i), *inputs, dynamic=seed % 2 == 1)


def line_of(function):
    return f"line{function.__code__.co_firstlineno}"


@pytest.mark.parametrize("function", LAYERS + ELEMENTS + ARRANGEMENTS, ids=line_of)
def test_wick_gives_pytorchs_results_and_gradients(function):
    for report in compare_on_random_inputs(function):
        assert report.segments == 1 and not report.in_pytorch, report


@pytest.mark.parametrize("function", REFUSED, ids=line_of)
def test_arguments_that_wick_lacks_go_to_pytorch(function):
    for report in compare_on_random_inputs(function):
        assert report.in_pytorch, report
