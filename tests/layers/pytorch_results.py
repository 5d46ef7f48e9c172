"""Records PyTorch's results for this folder's tests. From the repository's root:

python -m tests.layers.pytorch_results build/bin/wick-test-layers
"""

import torch
import torch.nn.functional as F
import torchvision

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


def loss(function, scores, labels, tally, reduction, smoothing, ignored):
    """Adds the tally, and wick's rule that the mean of no samples is 0."""
    counted = labels != ignored
    options = {"label_smoothing": smoothing, "ignore_index": ignored}
    if tally is not None:
        summed = function(scores.detach(), labels, reduction="sum", **options)
        tally += torch.stack([summed, (counted & (scores.argmax(1) == labels)).sum(), counted.sum()])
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


def main():
    results = {}
    for name, recipe in RECIPES.items():
        results |= model_results(name, recipe.model, *((1, 28) if recipe.dataset == "mnist" else ()))
    results |= model_results("resnet18", lambda: redrawn(torchvision.models.resnet18()), side=65)
    results |= model_results("resnet50", lambda: redrawn(torchvision.models.resnet50()), side=65)
    results |= model_results("resnet18_cifar", lambda: redrawn(resnet18_cifar()), side=17)
    for name in ("resnet18", "resnet50"):
        torch.manual_seed(1)
        parameters = torchvision.models.get_model(name).parameters()
        results[f"{name} start"] = torch.stack([each.detach().flatten()[-1] for each in parameters])
    results |= operation_results(batch_norm=batch_norm, loss=loss, nll_loss=nll_loss)
    write_results(__file__, results, digits=10)


if __name__ == "__main__":
    main()
