"""Models that are called on arrays and on pictures."""

import contextlib
import itertools
import os
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wick._core import Port, Predictor, Tensor

Picture: TypeAlias = str | os.PathLike[str] | NDArray[np.uint8]


class Model:
    """A frozen model, from `load`. Threads may share one, and it releases the GIL while it computes."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.inputs: list[Port] = predictor.inputs
        self.outputs: list[Port] = predictor.outputs
        self.classes: list[str] = predictor.classes
        """The names of the scores. A graph that doesn't take pictures has none."""

    def __repr__(self) -> str:
        return f"<wick.Model {self.inputs} -> {self.outputs}>"

    def __call__(self, /, *arrays: object, **named_arrays: object) -> Any:
        """Gives the network's output, such as logits, or a dict of its outputs if it has several.

        Inputs are given in their order or by their names. They are NumPy's arrays, lists, or any arrays that
        have DLPack, and are converted where that keeps their meaning. The outputs are NumPy's arrays, or
        `wick.Tensor`s on the GPU if an input is there.

        A picture's file, or a list of them, is first framed and normalized into a batch.
        """
        given = self._in_order(arrays, named_arrays)
        if len(given) == 1 and (files := _files_in(given[0])):
            return np.from_dlpack(self._predictor.logits(files))
        tensors = self._predictor.run([_tensor_and_type(array) for array in given])
        results = {
            port.name: tensor if tensor.device == "cuda" else _array_of(tensor, port)
            for port, tensor in zip(self.outputs, tensors, strict=True)
        }
        return results if len(results) > 1 else results.popitem()[1]

    def predict(self, pictures: Picture | Iterable[Picture], *, batch_size: int = 64) -> Any:
        """Gives a picture's probability for each of `classes`, its estimates, or its mask of classes.

        A picture is a file, or a uint8 array [height, width] or [height, width, channels] of grey or RGB,
        perhaps with alpha, which is dropped. It may have any size. For many pictures, the scores are the rows
        of one array, and the masks a list.
        """
        if batch_size < 1:
            raise ValueError(f"the batch size must be at least 1, but is {batch_size}")
        segments = self._predictor.segments
        if (
            not isinstance(pictures, Iterable)
            or isinstance(pictures, str)
            or getattr(pictures, "ndim", 4) < 4
        ):
            return np.from_dlpack(self._predictor.predict([_picture_of(pictures)])[0])
        results: list[NDArray[Any]] = []
        remaining = iter(pictures)
        while batch := [_picture_of(picture) for picture in itertools.islice(remaining, batch_size)]:
            results += map(np.from_dlpack, self._predictor.predict(batch))
        return results if segments else np.array(results, np.float32).reshape(-1, len(self.classes))

    def _in_order(self, arrays: tuple[object, ...], named_arrays: dict[str, object]) -> list[object]:
        names = [port.name for port in self.inputs]
        if len(arrays) > len(names) or named_arrays.keys() != set(names[len(arrays) :]):
            given = [f"{len(arrays)} unnamed", *named_arrays]
            raise TypeError(f"the model takes the inputs {self.inputs}, but got {', '.join(given)}")
        return [*arrays, *(named_arrays[name] for name in names[len(arrays) :])]


def load(
    source: str | os.PathLike[str],
    *,
    device: Literal["cpu", "cuda"] = "cpu",
    threads: int | None = None,
    offline: bool = False,
) -> Model:
    """Opens an ONNX file, `hf:OWNER/NAME`, a folder of such a model's files, or a run's folder or weights.

    By default the model uses all cores that the process may. With `offline`, a published model must already
    be in Hugging Face's cache.
    """
    return Model(Predictor(source, device, threads, offline))


def _files_in(value: Any) -> list[str]:
    """The files that a value names, or nothing if it is an array."""
    items = value if isinstance(value, list | tuple) else [value]
    return (
        [os.fspath(item) for item in items]
        if all(isinstance(item, str | os.PathLike) for item in items)
        else []
    )


def _picture_of(picture: object) -> str | NDArray[np.uint8]:
    if isinstance(picture, str | os.PathLike):
        return os.fspath(picture)
    if isinstance(picture, np.ndarray) and picture.dtype == np.uint8 and picture.ndim in (2, 3):
        return np.ascontiguousarray(np.atleast_3d(picture))
    kind = (
        f"{picture.dtype}{list(picture.shape)}" if isinstance(picture, np.ndarray) else type(picture).__name__
    )
    raise TypeError(
        f"a picture is a file's path or a uint8 NumPy array [height, width, channels], but got {kind}; "
        "for a batch that is already normalized, call the model itself"
    )


def _tensor_and_type(value: object) -> tuple[Tensor, str]:
    """The array as wick holds it, and the name of its own type."""
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        with contextlib.suppress(TypeError):  # NumPy converts the types that a tensor can't have.
            tensor = Tensor(value)
            return tensor, tensor.dtype
    array = np.asarray(value)
    held = array.dtype.name
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"an input must be an array of real numbers, but got {type(value).__name__} of {held}"
        )
    if held == "uint64" and array.max(initial=0) > np.iinfo(np.int64).max:
        raise ValueError("an input has integers that don't fit in int64")
    if held not in ("float16", "uint8", "bool"):
        held = "float32" if array.dtype.kind == "f" else "int64"
    return Tensor(np.require(array, held, "A")), array.dtype.name


def _array_of(tensor: Tensor, port: Port) -> NDArray[Any]:
    """In the type that the model declares, if NumPy has that."""
    array = np.from_dlpack(tensor)
    return array if port.dtype == "bfloat16" else array.astype(port.dtype, copy=False)
