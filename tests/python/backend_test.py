"""What a compiled model shares with the rest of PyTorch: aliases, autograd, seeds, autocast and ranks."""

import copy
import gc
import threading
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import wick
from backend_checks import assert_close, compare, compiled_with_report
from torch import nn


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True))
        self.conv, self.norm = nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)
        self.head = nn.Linear(32, 5)

    def forward(self, x):
        x = self.stem(x)
        y = self.norm(self.conv(x))
        y += x
        y = F.adaptive_avg_pool2d(y.relu_(), 2)
        return self.head(y.view(y.size(0), -1) if y.is_contiguous() else y.flatten(1))


def train(model, call, sizes):
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    dice = torch.Generator().manual_seed(1)
    for batch, side in sizes:
        optimizer.zero_grad()
        logits = call(torch.randn(batch, 3, side, side, generator=dice))
        F.cross_entropy(logits, torch.randint(5, (batch,), generator=dice)).backward()
        optimizer.step()
    return model.state_dict()


@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
def test_training_at_changing_sizes_gives_pytorchs_state(order):
    ours = Residual().to(memory_format=order)
    theirs = copy.deepcopy(ours)
    compiled, report = compiled_with_report(ours)
    sizes = [(4, 8), (3, 9), (5, 6), (2, 11)]
    assert_close(train(ours, compiled, sizes), train(theirs, theirs, sizes))
    assert (report.graphs, report.segments, report.in_pytorch) == (2, 2, {})
    assert all(each.grad.stride() == each.stride() for each in ours.parameters())


def test_a_model_whose_sizes_and_numbers_are_all_symbols_is_one_segment():
    ours = Residual()
    theirs = copy.deepcopy(ours)
    compiled, report = compiled_with_report(ours, dynamic=True)
    assert_close(train(ours, compiled, [(4, 8), (5, 6)]), train(theirs, theirs, [(4, 8), (5, 6)]))
    assert (report.segments, report.in_pytorch) == (1, {})


def changes_input(x, y):
    before = x * 2
    x.add_(y)
    return before, x * 3


def changes_base_of_view(x, y):
    base = x + y
    row = base[0]
    base.mul_(2)
    return row + 1


def changes_view(x, y):
    base = x + y
    base[1:].mul_(3)
    base[0, 0] = 5
    return base * 2


def changes_whole_view(x, y):
    base = x + y
    base.T.mul_(3)
    return base * 2


def changes_result_of_idle_calls(x, y):
    base = x + y
    F.dropout(base.contiguous(), training=False).float().add_(1)
    return base * 2


def changes_copy(x, y):
    base = x + y
    return base.clone().add_(1), base.T.contiguous().mul_(2), base


def changes_sizes(x, y):
    return (x + y).unsqueeze_(1) * y


def changes_under_no_grad(x, y):
    base = x + y
    with torch.no_grad():
        constant = base * base
        base.add_(1)
    return base * constant


def writes_to_out(x, y):
    base = x.detach() + 1
    before = base * 2
    torch.add(before, y.detach(), out=base)
    return before, base * 3


def reads_statistics_around_update(x, y):
    mean, variance = y[0].detach().clone(), y[1].detach().exp()
    torch._dynamo.graph_break()
    before = mean.clone()
    return F.batch_norm(x, mean, variance, training=True) + before, mean * 1


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 1

    @staticmethod
    def backward(context, gradient):
        return -gradient


def has_own_backward(x, y):
    return Reversed.apply(x * y) * y


def has_hook(x, y):
    product = x * y
    product.register_hook(lambda gradient: gradient * 3)
    return product.sin()


def is_checkpointed(x, y):
    return torch.utils.checkpoint.checkpoint(torch.sin, x * y, use_reentrant=False) * 2


def is_mapped(x, y):
    return torch.vmap(lambda row: row * y.sin())(x)


def selects_by_mask(x, y):
    return (x * 2)[y > 0] * 3


def takes_sizes_of_float64(x, y):
    return (x + 1).view_as(y.double().T) * y.type_as(x * 2).T


@pytest.mark.parametrize(
    "function",
    [
        changes_input,
        changes_base_of_view,
        changes_view,
        changes_whole_view,
        changes_result_of_idle_calls,
        changes_copy,
        changes_sizes,
        changes_under_no_grad,
        writes_to_out,
        reads_statistics_around_update,
        has_own_backward,
        has_hook,
        is_checkpointed,
        is_mapped,
        selects_by_mask,
        takes_sizes_of_float64,
    ],
)
def test_code_with_side_effects_does_what_it_does_in_pytorch(function):
    compare(function, torch.randn(3, 4), torch.randn(3, 4))


def test_a_change_to_a_view_stays_in_wick_if_its_base_is_no_longer_used():
    def function(x, y):
        base = x + y
        before, view = base * 2, base.T[:4]
        view += y.T
        return before, view.relu_(), view[1]

    report = compare(function, torch.randn(3, 4), torch.randn(3, 4))
    assert (report.segments, report.in_pytorch) == (1, {})


def test_one_graph_may_have_sizes_that_depend_on_values():
    def function(x, y):
        return (x * 2)[y > 0].sin().sum() * x.exp() * y.max().item()

    assert compare(function, torch.randn(3, 4), torch.randn(3, 4), fullgraph=True).in_wick["exp"] == 1


def test_results_share_memory_exactly_where_pytorchs_do():
    def function(x):
        base = x + 1
        return base, base.T, base.clone(), x[0], x.clone(), x.T.reshape(-1)

    def sharing(call):
        x = torch.randn(3, 4)
        memory = [each.untyped_storage().data_ptr() for each in (x, *call(x))]
        return [memory.index(each) for each in memory]

    assert sharing(torch.compile(function, backend="wick")) == sharing(function)


def test_inputs_may_become_views_of_each_other():
    def function(x, y):
        before = x * 2
        y.add_(1)
        return before + x

    compiled = torch.compile(function, backend="wick")
    compiled(torch.ones(3), torch.ones(3))
    x = torch.ones(3)
    assert compiled(x, x[:]).tolist() == [4, 4, 4]


def test_a_change_before_backward_is_refused_only_if_it_matters():
    leaf = torch.randn(5, requires_grad=True)
    x = leaf * 1
    result = torch.compile(lambda x: (x + 1).relu(), backend="wick")(x)
    x.add_(100)
    result.sub_(100).sum().backward()
    assert_close(leaf.grad, (leaf > -1).float())

    result = torch.compile(torch.sin, backend="wick")(x := leaf * 1)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_backward_refuses_memory_that_was_freed():
    x = torch.randn(5, requires_grad=True)
    result = torch.compile(torch.sin, backend="wick")(x)
    x.untyped_storage().resize_(0)
    with pytest.raises(wick.Error, match="freed or moved"):
        result.sum().backward()


def test_a_retained_graph_runs_again_and_a_freed_one_does_not():
    ours, x = Residual(), torch.randn(4, 3, 8, 8)
    theirs = copy.deepcopy(ours)
    for model in (theirs, torch.compile(ours, backend="wick")):
        logits = model(x)
        logits[0].sum().backward(retain_graph=True)
        logits.square().sum().backward()
        with pytest.raises(RuntimeError, match="second time"):
            logits.sum().backward()
    assert_close(*([each.grad for each in model.parameters()] for model in (ours, theirs)))


def test_a_penalty_on_gradients_has_pytorchs_gradients():
    ours, leaf = Residual(), torch.randn(4, 3, 8, 8, requires_grad=True)
    theirs = copy.deepcopy(ours)
    found = []
    for model in (torch.compile(ours, backend="wick"), theirs):
        loss = model(x := leaf * 2).square().sum()
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        found.append(torch.autograd.grad(loss + slope.square().sum(), [leaf, *model.parameters()]))
    assert_close(*found, tolerance=1e-4)


def test_a_graph_that_never_runs_backward_is_freed():
    x = torch.randn(5, requires_grad=True) * 1
    x += torch.compile(lambda x: x + 1, backend="wick")(x)
    watched = weakref.ref(x)
    del x
    gc.collect()
    assert watched() is None


def test_pytorchs_seed_decides_dropout():
    compiled = torch.compile(lambda x: (F.dropout(x, 0.25), F.dropout2d(x, 0.5)), backend="wick")
    x = torch.ones(40, 50, 2, 2, requires_grad=True)

    def draw(seed):
        if seed is not None:
            torch.manual_seed(seed)
        return torch.stack(compiled(x))

    first, following, again, other = draw(1), draw(None), draw(1), draw(2)
    assert first.equal(again) and not first.equal(following) and not first.equal(other)
    assert_close((first == 0).float().mean((1, 2, 3, 4)), torch.tensor([0.25, 0.5]), tolerance=0.04)
    assert_close(torch.autograd.grad(first.sum(), x)[0], first.sum(0))


def test_pytorchs_own_draws_stay_in_order_and_end_no_segment():
    def function(x):
        x = x.sin()
        torch._C._log_api_usage_once("stochastic_depth")  # torchvision's does so.
        x = x * x.new_empty((x.shape[0], 1)).bernoulli_(0.5).div_(0.5)
        return x + torch.randn_like(x)

    compiled, report = compiled_with_report(function, dynamic=True)
    x, results = torch.randn(20, 3), []
    for call in (compiled, function):
        torch.manual_seed(3)
        results.append(call(x))
    assert_close(*results)
    assert report.segments == 1


def test_autocast_gives_pytorchs_dtypes():
    def function(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            y = F.conv2d(x, w, w[:, 0, 0, 0]).relu()
            with torch.autocast("cpu", enabled=False):
                exact = x @ x
            return y, exact, F.linear(F.layer_norm(y, (4,)), w.flatten(1)[:, :4]).softmax(-1)

    inputs = torch.randn(2, 3, 6, 6), torch.randn(4, 3, 3, 3)
    assert not compare(function, *inputs, tolerance=0.03).in_pytorch
    with torch.autocast("cpu", torch.bfloat16):
        assert not compare(lambda x, w: F.conv2d(x, w) * 2, *inputs, tolerance=0.03).in_pytorch


def test_results_and_graphs_outlive_their_thread():
    x, kept = torch.randn(300, 300, requires_grad=True), []
    compiled = torch.compile(lambda x: (x @ x).tanh(), backend="wick")
    thread = threading.Thread(target=lambda: kept.append(compiled(x / 20)))
    thread.start()
    thread.join()
    expected = (x @ x / 400).tanh()
    assert_close(*((each, torch.autograd.grad(each.sum(), x)) for each in (kept.pop(), expected)))


def test_wick_works_on_pytorchs_threads():
    before, x = torch.get_num_threads(), torch.randn(600, 600)
    compiled = torch.compile(lambda x: (x @ x).exp(), backend="wick")
    compiled(x[:2, :2])
    torch.set_num_threads(3)
    try:
        x.exp()
        threads = set(Path("/proc/self/task").iterdir())
        compiled(x)
        assert set(Path("/proc/self/task").iterdir()) <= threads and torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("freezes", [False, True])
def test_prediction_follows_each_models_weights(freezes):
    models, x = [Residual().eval(), Residual().eval()], torch.randn(2, 3, 8, 8)
    compiled = [torch.compile(model, backend="wick", options={"freeze": freezes}) for model in models]
    with torch.inference_mode():
        assert_close([each(x) for each in compiled], [each(x) for each in models])
        models[0].load_state_dict(Residual().state_dict())
        before = models[0](x)
        assert_close(compiled[0](x), before)
        # No version counts a change through `data`, so it shows whether the weights were copied.
        models[0].conv.weight.data.mul_(2)
        models[0].norm.running_var.data.mul_(2)
        assert_close(compiled[0](x), before if freezes else models[0](x))


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match='no option "frozen"'):
        torch.compile(torch.sin, backend="wick", options={"frozen": True})(torch.ones(2))


def test_a_bad_index_raises_and_the_next_call_works():
    table = nn.Embedding(4, 3)
    compiled = torch.compile(table, backend="wick")
    with pytest.raises(wick.Error, match="out of range"):
        compiled(torch.tensor([1, 4]))
    assert_close(compiled(torch.tensor([1, 3])), table.weight[[1, 3]])


def test_explain_names_what_pytorch_runs_and_changes_nothing():
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.Dropout(), nn.Softshrink(), nn.ReLU())
    x, before, state = torch.ones(2, 3, 4, 4), copy.deepcopy(model.state_dict()), torch.get_rng_state()
    report = wick.explain(model, x)
    assert report.segments == 2 and report.in_wick == {"conv2d": 1, "batch_norm": 1, "dropout": 1, "relu": 1}
    assert "1 x softshrink (aten::softshrink: wick lacks it)" in str(report)
    assert_close((model.state_dict(), torch.get_rng_state()), (before, state), tolerance=0)


def test_distributed_data_parallel_splits_the_graph_and_gives_pytorchs_updates(monkeypatch):
    """scripts/pytorch/backend_recipes.py runs more than one rank."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setattr(torch.distributed, "_DEFAULT_FIRST_BUCKET_BYTES", 100)
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        ours = Residual()
        theirs = copy.deepcopy(ours)
        compiled, report = compiled_with_report(nn.parallel.DistributedDataParallel(ours, bucket_cap_mb=1e-3))
        sizes = [(3, 8), (5, 8), (2, 8)]
        assert_close(train(ours, compiled, sizes), train(theirs, theirs, sizes))
        assert report.graphs > 2 and report.in_wick["conv2d"] == 4, report
    finally:
        torch.distributed.destroy_process_group()
