"""Compares functions under the backend with the same functions in eager PyTorch."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from wick.backend import Explanation, rewrite


def compiled_with_report(function, **settings):
    """The compiled function, and an explanation that fills as it runs."""
    torch.compiler.reset()
    report = Explanation()
    return torch.compile(
        function, backend=lambda module, _: rewrite(module, False, report), **settings
    ), report


def assert_close(actual, expected, tolerance=2e-5):
    """The tolerance is a share of each tensor's largest finite value, or of 1."""
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        scale = 1.0
        if isinstance(theirs, torch.Tensor) and theirs.numel() > 0:
            scale = max(scale, theirs.detach().float().nan_to_num(0, 0, 0).abs().max().item())
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)


def strides_that_matter(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def outcome(function, inputs):
    """The results, their strides, the inputs afterwards, and the gradients of a random sum of the results."""
    leaves = tree_map_only(torch.Tensor, lambda x: x.clone().requires_grad_(x.is_floating_point()), inputs)
    given = tree_map_only(torch.Tensor, torch.clone, leaves)  # Unlike leaves, these may be changed.
    results = tree_leaves(function(*given))
    dice = torch.Generator().manual_seed(0)
    terms = [(each * torch.randn(each.shape, generator=dice)).sum() for each in results if each.requires_grad]
    if terms:
        sum(terms).backward()
    gradients = [leaf.grad for leaf in leaves if isinstance(leaf, torch.Tensor)]
    return results, [strides_that_matter(each) for each in results], given, gradients


def compare(function, *inputs, tolerance=2e-5, **settings):
    compiled, report = compiled_with_report(function, **settings)
    assert_close(outcome(compiled, inputs), outcome(function, inputs), tolerance)
    return report
