"""wick.Tensor, beside NumPy."""

import gc
import unittest
import weakref

import numpy as np
import wick
from harness import DEVICE, main

DTYPES = ("float32", "float16", "int64", "uint8", "bool")


def random_view(draw):
    """A sliced, permuted and perhaps broadcast view."""
    shape = draw.integers(1, 6, draw.integers(0, 6))
    array = np.array(draw.integers(0, 100, shape)).astype(draw.choice(DTYPES))
    cuts = [slice(draw.choice([None, None, 1, 2]), None, draw.choice([1, 1, 2, 3, -1, -2])) for _ in shape]
    view = array[(*cuts, ...)].transpose(draw.permutation(len(shape)))
    return np.broadcast_to(view, (3, *view.shape)) if draw.random() < 0.2 else view


class OnStream:
    """Another library's array on a GPU, which notes the streams that it is asked for."""

    def __init__(self, tensor):
        self.tensor, self.streams = tensor, []

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, *, stream=None, **options):
        self.streams.append(stream)
        return self.tensor.__dlpack__(stream=stream, **options)


class Tensors(unittest.TestCase):
    def test_views_cross_both_ways_and_only_reversed_ones_are_copied(self):
        for seed in range(500):
            with self.subTest(seed=seed):
                view = random_view(np.random.default_rng(seed))
                tensor = wick.Tensor(view)
                self.assertEqual((tensor.shape, tensor.dtype), (view.shape, view.dtype.name))
                back = np.from_dlpack(tensor)
                np.testing.assert_array_equal(back, view, strict=True)
                is_reversed = any(
                    step < 0 and size > 1 for step, size in zip(view.strides, view.shape, strict=True)
                )
                self.assertEqual(np.shares_memory(back, view), view.size > 0 and not is_reversed)
                # A copy is made by wick's own kernels, which so must read the strides as NumPy does.
                copy = np.from_dlpack(tensor.to(DEVICE).to("cpu"), copy=True)
                np.testing.assert_array_equal(copy, view, strict=True)
                self.assertFalse(np.shares_memory(copy, view))

    def test_memory_lives_as_long_as_its_last_reader(self):
        array = np.arange(5.0, dtype=np.float32)
        alive = weakref.ref(array)
        back = np.from_dlpack(wick.Tensor(array))
        del array
        gc.collect()
        back[0] = 7
        self.assertEqual(alive().tolist(), [7, 1, 2, 3, 4])
        del back
        self.assertIsNone(alive())

    def test_read_only_memory_stays_so(self):
        self.assertFalse(np.from_dlpack(wick.Tensor(np.frombuffer(bytes(8), np.float32))).flags.writeable)

    def test_it_prints_its_values(self):
        self.assertEqual(repr(wick.Tensor(np.arange(3))), "tensor([0, 1, 2])")

    def test_what_a_tensor_cannot_hold_is_refused(self):
        for value, error, text in [
            (np.zeros(2), TypeError, "convert the array"),
            ([1, 2], TypeError, "expected an array, but got list"),
            (np.zeros(2, ">f4"), BufferError, "byte order"),
            (np.zeros([1] * 9, np.float32), wick.Error, "at most 8 dimensions"),
            (np.frombuffer(bytes(9), np.float32, 2, 1), wick.Error, "isn't aligned"),
        ]:
            with self.subTest(text), self.assertRaisesRegex(error, text):
                wick.Tensor(value)

    def test_exhausted_memory_is_a_memory_error(self):
        huge = wick.Tensor(np.broadcast_to(np.float32(0), (2**23, 2**23)))
        with self.assertRaises(MemoryError) as raised:
            np.from_dlpack(huge, copy=True)
        self.assertIsInstance(raised.exception, wick.OutOfMemory)

    @unittest.skipUnless(DEVICE == "cuda", "it needs a GPU or the simulator")
    def test_an_array_on_a_gpu_is_asked_for_on_the_stream_that_reads_it(self):
        values = np.arange(6, dtype=np.float32).reshape(2, 3).T
        foreign = OnStream(wick.Tensor(values).to("cuda"))
        tensor = wick.Tensor(foreign)
        self.assertEqual((tensor.device, tensor.__dlpack_device__()), ("cuda", (2, 0)))
        self.assertEqual(tensor.strides, (1, 3))
        (stream,) = foreign.streams
        self.assertGreater(stream, 2)
        np.testing.assert_array_equal(np.from_dlpack(tensor.to("cpu")), values)


if __name__ == "__main__":
    main()
