"""Networks of timm, torchvision and transformers with random weights, from both of PyTorch's exporters."""

import contextlib
import inspect
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers

TOKENS = 128


class FirstOutput(torch.nn.Module):
    """A model of transformers or a segmenter, as a function of tensors that returns one."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, first: Any, second: Any = None) -> Any:
        return next(iter(self.model(**dict(zip(self.names, (first, second), strict=False))).values()))


def build(library: str, name: str, exportable: bool = True) -> tuple[Any, dict[str, Any]]:
    """A network, and its inputs for a batch of two."""
    if library == "timm":
        model = timm.create_model(name, exportable=exportable)
        return model, {"images": torch.randn(2, *model.pretrained_cfg["input_size"])}
    images = torch.randn(2, 3, 224, 224)
    if library == "torchvision" and name in torchvision.models.list_models(torchvision.models.segmentation):
        model = torchvision.models.get_model(name, weights_backbone=None)
        return FirstOutput(model, list(inspect.signature(model.forward).parameters)), {"images": images}
    if library == "torchvision":
        return torchvision.models.get_model(name), {"images": images}
    config = transformers.AutoConfig.for_model(name)
    small = {"num_hidden_layers": 4, "vocab_size": 8000, "hidden_size": 384, "num_attention_heads": 6}
    small |= {"num_key_value_heads": 2, "head_dim": 64, "intermediate_size": 1536, "pad_token_id": 0}
    is_text = hasattr(config, "vocab_size")
    for key, value in small.items():
        if (is_text or hasattr(config, "patch_size")) and hasattr(config, key) and name != "mobilevit":
            setattr(config, key, value)
    config.use_cache = False
    model = transformers.AutoModel.from_config(config)
    if not is_text:
        return FirstOutput(model, ["pixel_values"]), {"images": images}
    mask = torch.ones(2, TOKENS, dtype=torch.int64)
    mask[:, -9:] = 0
    inputs = {"input_ids": torch.randint(5, 8000, (2, TOKENS)), "attention_mask": mask}
    return FirstOutput(model, list(inputs)), inputs


def make_every_layer_matter(model: Any, inputs: tuple[Any, ...]) -> None:
    """Untrained networks have many weights of zero, and without statistics their signal fades or explodes."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.min() == parameter.max():
                parameter.add_(0.1 * torch.randn_like(parameter))
        model.eval()
        for layer in model.modules():
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
                layer.momentum = 1
                layer.train()
        model(*inputs)
        for layer in model.modules():
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
                layer.running_var.add_(0.05 * layer.running_var.mean())
    model.eval()


def export(library: str, name: str, folder: Path) -> None:
    """Writes torchscript.onnx and dynamo.onnx with a free batch, and last their inputs."""
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        model, inputs = build(library, name)
        examples = tuple(inputs.values())
        make_every_layer_matter(model, examples)
        # Opset 16 has no LayerNorm and no GELU, so those are spelled out.
        torch.onnx.export(
            model,
            examples,
            folder / "torchscript.onnx",
            input_names=list(inputs),
            dynamo=False,
            opset_version=16,
            dynamic_axes={key: {0: "batch"} for key in inputs},
        )
        torch.onnx.export(
            model,
            examples,
            folder / "dynamo.onnx",
            input_names=list(inputs),
            dynamo=True,
            dynamic_shapes=tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs),
        )
    np.savez(folder / "inputs.npz", **{key: value.numpy() for key, value in inputs.items()})
