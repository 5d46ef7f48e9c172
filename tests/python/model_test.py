"""wick.load, beside NumPy and the tool."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx_run_test as graphs
import wick
from harness import DEVICE, AppTest, cpu_only, main
from hub import CLASSES, HubTest
from pictures import png, read_png, write_picture
from tool import ToolTest
from user_script import command_for


def noise(seed, height, width, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def save(path, pixels):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(png(pixels.shape[1], pixels.shape[0], pixels.tobytes()))
    return path


class Arrays(AppTest):
    """The graph gives y = x @ [1, 10], twice = n + n, and whether that grows."""

    def load(self, content=None):
        path = self.new_path().with_suffix(".onnx")
        path.write_bytes(content or graphs.model())
        return wick.load(path, device=DEVICE)

    def test_any_arrays_give_numpys_results_in_the_declared_types(self):
        model = self.load()
        for seed in range(60):
            draw = np.random.default_rng(seed)
            x = draw.integers(0, 99, (2, 2 * draw.integers(1, 9))).astype(
                draw.choice(["f2", "f4", ">f4", "f8", "i4", "u1"])
            )
            x = x.T[:: draw.choice([1, 2, -1])]
            n = draw.integers(0, 99, 2).astype(draw.choice(["i1", "u2", "i4", "i8", "u8"]))
            results = [model(x, n), model(n=n, x=x), model(x.tolist(), n=n.tolist())][seed % 3]
            expected = {
                "y": x.astype("f4") @ np.float32([[1], [10]]),
                "twice": 2 * n.astype("i4"),
                "grows": n > 0,
            }
            self.assertEqual(list(results), list(expected))
            for name, array in expected.items():
                np.testing.assert_array_equal(results[name], array, strict=True)

    def test_results_are_on_the_inputs_device(self):
        y = self.load()(wick.Tensor(np.float32([[1, 2]])).to(DEVICE), [1, 2])["y"]
        self.assertIsInstance(y, wick.Tensor if DEVICE == "cuda" else np.ndarray)
        self.assertEqual(np.from_dlpack(wick.Tensor(y).to("cpu")).tolist(), [[21]])

    def test_changing_a_result_changes_neither_the_model_nor_an_input(self):
        more = [graphs.node("Identity", "w", "weight"), graphs.port(12, "weight", graphs.FLOAT, 2, 1)]
        more += [graphs.node("Identity", "x", "same"), graphs.port(12, "same", graphs.FLOAT, "rows", 2)]
        model, x = self.load(graphs.model(*more)), np.float32([[1, 2]])
        for _ in range(3):
            results = model(x, [1, 2])
            self.assertEqual([results[name].tolist() for name in ("y", "weight")], [[[21]], [[1], [10]]])
            for array in results.values():
                array[...] = 0

    def test_it_describes_itself(self):
        model = self.load()
        described = [(port.name, port.dtype, port.shape) for port in model.inputs]
        self.assertEqual(described, [("x", "float32", [-1, 2]), ("n", "int32", [2])])
        self.assertEqual(model.classes, [])
        self.assertIn("y: float32[rows, 1]", repr(model))

    def test_wrong_inputs_are_named(self):
        model, x = self.load(), [[1, 2]]
        for call, error, text in [
            (lambda: model(x), TypeError, "takes the inputs .*n: int32"),
            (lambda: model(x, [1, 2], x=x), TypeError, "but got 2 unnamed, x"),
            (lambda: model([1, 2], [1, 2]), ValueError, r"\"x\" must have the shape \[-1, 2\]"),
            (lambda: model(x, [0.5, 1]), wick.Error, "n is int32, but its array is float64"),
            (lambda: model(x, [2**31, 1]), wick.Error, "numbers outside"),
            (lambda: model(x, np.uint64([2**64 - 1, 1])), ValueError, "don't fit in int64"),
            (lambda: model([[1j, 2]], [1, 2]), TypeError, "real numbers"),
            (lambda: model.predict(noise(0, 4, 4)), ValueError, "onnx"),
            (lambda: self.load(graphs.model()[:-30]), wick.Error, "onnx"),
            (lambda: wick.load(self.root / "caf\udce9.onnx"), wick.Error, "caf\udce9.onnx"),
            (lambda: wick.load("model.onnx", device="gpu"), ValueError, '"cpu" or "cuda"'),
            (lambda: wick.load("model.onnx", threads=0), wick.Error, "at least 1"),
        ]:
            with self.subTest(text), self.assertRaisesRegex(error, text):
                call()


@cpu_only
class Pictures(ToolTest):
    def test_a_run_and_its_graph_give_the_tools_probabilities(self):
        run = self.learned()
        arrays = [
            noise(seed, 20 + 7 * seed, 50 - 3 * seed) // 2 + np.uint8([20 * seed, 0, 60]) for seed in range(5)
        ]
        files = [save(self.new_path(), array) for array in arrays]
        answers = self.output("predict", run.path, *files)
        expected = [
            [{each["class"]: each["probability"] for each in answer["top"]}[name] for name in CLASSES]
            for answer in answers
        ]
        for source in (run.path, run.path / "model.onnx"):
            model = wick.load(source)
            self.assertEqual(model.classes, CLASSES)
            logits = np.exp(model(files))
            for scores in (
                model.predict(files),
                model.predict(iter(arrays), batch_size=2),
                [model.predict(str(file)) for file in files],
                [model.predict(np.asfortranarray(array)) for array in arrays],
                logits / logits.sum(1, keepdims=True),
            ):
                np.testing.assert_allclose(scores, expected, atol=1e-4)
            self.assertEqual(model.predict([]).shape, (0, 3))

    def test_a_file_is_the_array_that_its_normalization_gives(self):
        model, pixels = (
            wick.load(self.trained("--mean", "0.5,0.5,0.5", "--std", "0.2,0.2,0.2").path),
            noise(0, 20, 20),
        )
        normalized = ((pixels / 255 - 0.5) / 0.2).transpose(2, 0, 1)[None]
        np.testing.assert_allclose(model(normalized), model(save(self.new_path(), pixels)), atol=1e-5)

    def test_masks_have_their_pictures_sizes_and_are_the_tools(self):
        root, masks = self.new_path(), self.new_path()
        root.mkdir()
        files = [save(root / f"images/{seed}.png", noise(seed, 16 + seed, 30 - seed)) for seed in range(10)]
        for seed in range(10):
            save(root / f"masks/{seed}.png", noise(seed, 16 + seed, 30 - seed)[..., :1] // 128)
        run = self.trained(
            "--data", root, "--task", "segmentation", "--model", "mobilenet_v3_small", "--image-size", 16
        )
        self.succeeds(self.wick("predict", run.path, *files, "--out", masks))
        for file, mask in zip(files, wick.load(run.path).predict(files), strict=True):
            expected = read_png(masks / file.name)
            self.assertEqual((mask.shape, mask.dtype), ((expected.height, expected.width), np.uint8))
            self.assertEqual(mask.tobytes(), bytes(expected.pixels))

    def test_bad_pictures_are_named(self):
        model, broken = wick.load(self.trained().path), self.new_path()
        good = write_picture(self.new_path(), (9, 9, 9))
        broken.write_bytes(good.read_bytes()[:60])
        for pictures, error, text in [
            ([good, broken], wick.Error, broken.name),
            (self.root / "absent.png", wick.Error, "absent.png"),
            (noise(0, 8, 8) / 255, TypeError, r"but got float64\[8, 8, 3\]"),
            (noise(0, 3, 8, 8), ValueError, "1 to 4 channels"),
            (noise(0, 0, 8), ValueError, "1 byte to"),
            (None, TypeError, "but got NoneType"),
        ]:
            with self.subTest(text), self.assertRaisesRegex(error, text):
                model.predict(pictures)

    def test_threads_share_a_model_and_run_while_it_computes(self):
        model = wick.load(self.trained("--model", "cifar10_cnn", "--epochs", 0).path, threads=1)
        batches = np.random.default_rng(0).standard_normal((6, 32, 3, 32, 32), np.float32)
        expected = [model(batch) for batch in batches]
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(model, batches))
        np.testing.assert_array_equal(results, expected)

        # With so long an interval, this thread can count only if the other lets go of the GIL itself.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(100)
        batch, counted = np.concatenate(batches), 0
        worker = threading.Thread(target=model, args=[batch])
        worker.start()
        while worker.is_alive():
            counted += 1
            time.sleep(0.001)
        self.assertGreater(counted, 1)


@cpu_only
class PublishedModels(HubTest):
    def python(self, code):
        return self.spawn([*command_for(code), self.picture], env=self.environment())

    def test_one_is_downloaded_and_then_opens_offline(self):
        code = "print(wick.load('hf:timm/small', offline={}).predict(sys.argv[1]).max())"
        self.assertNotEqual(self.python(code.format(True)).wait(), 0)
        self.assertEqual(self.requests, [])
        printed = [
            float(self.succeeds(self.python(code.format(offline))).stdout) for offline in (False, True)
        ]
        (answer,) = self.output("predict", "hf:timm/small", self.picture, env=self.environment())
        self.assert_close(printed, [answer["top"][0]["probability"]] * 2, 1e-4)

    def test_ctrl_c_ends_a_stalled_download(self):
        released = threading.Event()
        self.addCleanup(released.set)
        self.intercept = lambda role, _: role == "storage" and released.wait() and None
        process = self.python("wick.load('hf:timm/small')")
        process.wait_until(lambda: any(request[0] == "storage" for request in self.requests))
        process.child.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(20), -signal.SIGINT, process)


if __name__ == "__main__":
    main()
