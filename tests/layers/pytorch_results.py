"""Records PyTorch's results for this folder's tests. From the repository's root:

python -m tests.layers.pytorch_results build/bin/wick-test-layers
"""

import math

import torch
import torch.nn.functional as F
import torchvision
from torch import nn

from scripts.pytorch.recipes import RECIPES
from tests.support.operations import operation_results
from tests.support.results import seeded, write_results


def batch_norm(
    values, mean, variance, count, weight, bias, input_bias, residual, before, training, momentum, eps
):
    if input_bias is not None:
        values = values + input_bias.view(-1, *[1] * (values.dim() - 2))
    if training and count is not None:
        count += 1
    output = F.batch_norm(before(values), mean, variance, weight, bias, bool(training), momentum, eps)
    return output if residual is None else output + residual


def nll_loss(scores, labels, label_smoothing, ignore_index, reduction):
    """PyTorch's takes no smoothing, which is the share of the loss that goes to all classes alike."""
    losses = [
        F.nll_loss(each, labels, ignore_index=ignore_index, reduction=reduction)
        for each in (scores, scores.mean(1, keepdim=True).expand_as(scores))
    ]
    return torch.lerp(*losses, label_smoothing) if label_smoothing else losses[0]


def loss(function, scores, labels, sums, reduction, smoothing, ignored):
    """Adds to loss_and_correct, and wick's rule that the mean of no samples is 0."""
    counted = labels != ignored
    options = {"label_smoothing": smoothing, "ignore_index": ignored}
    if sums is not None:
        summed = function(scores.detach(), labels, reduction="sum", **options)
        sums += torch.stack([summed, (counted & (scores.argmax(1) == labels)).sum(), counted.sum()])
    if reduction == "mean" and not counted.any():
        reduction = "sum"
    return function(scores, labels, reduction=reduction, **options)


def checksum(text):
    value = 0
    for letter in text.encode():
        value = (value * 131 + letter) % 999_999_937
    return value


def resnet18_cifar():
    model = torchvision.models.resnet18(num_classes=10)
    model.conv1 = torch.nn.Conv2d(3, 64, 3, padding=1, bias=False)
    model.maxpool = torch.nn.Identity()
    return model


def redrawn(model):
    """As `redrawn` in models_test.cpp."""
    torch.manual_seed(3)
    for parameter in model.parameters():
        parameter.detach().uniform_(*((0.0625, 0.25) if parameter.dim() == 1 else (-0.0625, 0.0625)))
    return model


def model_results(name, make, channels=3, side=32):
    """What models_test.cpp computes, on the same seeds."""
    torch.manual_seed(3)
    model = make().double()
    state = model.state_dict()
    named = [*model.named_parameters(), *model.named_buffers()]
    for layer in model.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    results = {
        "keys": [checksum("".join(f"{key} {list(tensor.shape)}\n" for key, tensor in named))],
        "parameters": [sum(parameter.numel() for parameter in model.parameters())],
        "weights": [sum(tensor.flatten()[tensor.numel() * 2 // 3] for tensor in state.values())],
    }
    images = seeded([3, channels, side, side], 1).double()
    results["training logits"] = model(images)[:, :4]
    results["evaluation logits"] = model.eval()(images)[:, :4]
    if name == "cifar100-mobilenet":  # As without_kinks() in models_test.cpp.
        for norm in (layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
            norm.weight.detach().fill_(0.5)
            norm.bias.detach().fill_(3)
    F.cross_entropy(model.train()(images), torch.tensor([7, 0, 3])).backward()
    results["gradient norms"] = [
        parameter.grad.norm() for parameter in model.parameters() if parameter.dim() > 1
    ][:9]
    return {f"{name} {what}": values for what, values in results.items()}


def layer_results():
    """What layers_test.cpp computes."""
    x = seeded([2, 4, 6], 1)
    torch.manual_seed(2)
    images = nn.Sequential(
        nn.ConvTranspose2d(2, 4, 2, 2), nn.GroupNorm(2, 4), nn.LeakyReLU(0.2), nn.PixelShuffle(2)
    )
    words = nn.Sequential(nn.Embedding(5, 6, 0), nn.Conv1d(4, 3, 2), nn.LayerNorm(5), nn.Softplus())
    attention = nn.MultiheadAttention(6, 2)
    return {
        "image layers": images(x.view(2, 2, 3, 4)).flatten(1)[:, :9],
        "word layers": words(torch.arange(4)[None]),
        "self-attention": attention(x, x, x)[0],
        "masked attention": attention(x * 2, x, x + 1, torch.eye(4, 2).bool())[0],
    }


def packed(module, x, lengths, states=None):
    """The outputs and the final states of sequences of uneven length, in one vector."""
    rnn = nn.utils.rnn
    output, final = module(rnn.pack_padded_sequence(x, lengths, module.batch_first, False), states)
    output, _ = rnn.pad_packed_sequence(
        output, module.batch_first, total_length=x.shape[int(module.batch_first)]
    )
    return torch.cat([each.flatten() for each in (output, *final)])


def recurrence(kind, x, states):
    """As in composed_cases.cpp."""
    module = kind(3, 2, bidirectional=True)
    for key, weight in zip(list(module.state_dict()), x[3:], strict=False):
        delattr(module, key)
        setattr(module, key, weight)
    return packed(module, x[0], x[1], states)


def composed_results():
    """What composed_test.cpp computes."""
    x = seeded([2, 4, 6], 1)
    torch.manual_seed(2)
    lstm = nn.LSTM(6, 2, 2, batch_first=True, dropout=0.5, bidirectional=True).eval()
    gru = nn.GRU(6, 2, 2, bias=False)
    volumes = nn.Sequential(
        nn.Conv3d(1, 2, (2, 3, 2), padding="same"),
        nn.MaxPool3d((1, 2, 1)),
        nn.AvgPool3d((1, 1, 2)),
        nn.AdaptiveAvgPool3d((2, 1, 2)),
    )
    return {
        "LSTM": packed(lstm, x, [3, 4]),
        "GRU": gru(x[0])[0],
        "volume layers": volumes(x[None]),
        "sequence pools": nn.Sequential(nn.MaxPool1d(2, 1), nn.AvgPool1d(2), nn.AdaptiveAvgPool1d(1))(x),
    }


def family_results(name, model):
    """What families_test.cpp computes."""
    torch.manual_seed(3)
    for parameter in model.parameters():
        bound = 1 / math.sqrt(parameter[0].numel())
        parameter.detach().uniform_(*((0.25, 0.75) if parameter.dim() == 1 else (-bound, bound)))
    for layer in model.modules():
        if isinstance(layer, nn.Dropout | torchvision.ops.StochasticDepth):
            layer.p = 0
    logits = model.double()(seeded([3, 3, 64, 64], 1).double())
    logits.backward(seeded(logits.shape, 9).double())
    norms = torch.stack([parameter.grad.norm() for parameter in model.parameters() if parameter.dim() > 1])
    return {f"{name} logits": logits, f"{name} gradient norms": norms[::4]}


def main():
    results = layer_results()
    for name in (
        "resnext50_32x4d",
        "mobilenet_v3_small",
        "efficientnet_b0",
        "efficientnet_v2_s",
        "convnext_tiny",
    ):
        results |= family_results(name, torchvision.models.get_model(name, num_classes=5))
    results |= family_results(
        "vit", torchvision.models.VisionTransformer(64, 16, 2, 3, 24, 40, num_classes=5)
    )
    for name, recipe in RECIPES.items():
        results |= model_results(name, recipe.model, *((1, 28) if recipe.dataset == "mnist" else ()))
    results |= model_results("resnet18", lambda: redrawn(torchvision.models.resnet18()), side=65)
    results |= model_results("resnet50", lambda: redrawn(torchvision.models.resnet50()), side=65)
    results |= model_results("resnet18_cifar", lambda: redrawn(resnet18_cifar()), side=17)
    for name in ("resnet18", "resnet50"):
        torch.manual_seed(1)
        parameters = torchvision.models.get_model(name).parameters()
        results[f"{name} start"] = torch.stack([each.detach().flatten()[-1] for each in parameters])
    results |= composed_results()
    results |= operation_results(
        recurrence=recurrence,
        batch_norm=batch_norm,
        loss=loss,
        nll_loss=nll_loss,
        gelu_tanh=lambda x: F.gelu(x, approximate="tanh"),
        hardsigmoid=lambda x: F.relu6(x + 3) / 6,  # PyTorch's own has a float32 slope.
    )
    write_results(__file__, results, digits=10)


if __name__ == "__main__":
    main()
