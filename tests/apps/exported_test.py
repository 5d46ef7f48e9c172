"""A run's model.onnx, and the commands that take an ONNX file."""

import math
import shutil
import struct

from files import Folder, read_safetensors
from harness import main
from onnx_run_test import field
from pictures import COLOURS, read_png, write_folder, write_picture
from tool import ToolTest


def message(*fields):
    """Protocol Buffers' encoding of fields, each a number with an integer, a text or bytes."""
    return b"".join(field(*each) for each in fields)


def write_foreign(path, ending, shape=(1, 8, 8, 3)):
    """As another program would export it: for one picture with its channels last. A class's score is ten
    times the mean of blue, green or red. `ending` lists the operators after those scores of each pixel."""

    def tensor(name, dims, code, values):
        elements = struct.pack(f"<{len(values)}{code}", *values)
        return message(*[(1, size) for size in dims], (2, 1 if code == "f" else 7), (8, name), (9, elements))

    def port(name, dims):
        sizes = message(*[(1, message((2 if isinstance(size, str) else 1, size))) for size in dims])
        return message((1, name), (2, message((1, message((1, 1), *([(2, sizes)] if dims else []))))))

    stored = {"Conv": "conv.weight", "Reshape": "shape", "MatMul": "fc.weight"}
    order = message((1, "perm"), *[(8, axis) for axis in (0, 3, 1, 2)], (20, 7))
    nodes = [message((1, "pixels"), (2, "v0"), (4, "Transpose"), (5, order))]
    for place, name in enumerate(["Conv", *ending]):
        weight = [(1, stored[name])] if name in stored else []
        nodes.append(message((1, f"v{place}"), *weight, (2, f"v{place + 1}"), (4, name)))
    graph = message(
        *[(1, node) for node in nodes],
        (5, tensor("conv.weight", [3, 3, 1, 1], "f", [0, 0, 10, 0, 10, 0, 10, 0, 0])),
        (5, tensor("shape", [2], "q", [1, 3])),
        (5, tensor("fc.weight", [3, 3], "f", [1, 0, 0, 0, 1, 0, 0, 0, 1])),
        (11, port("pixels", shape)),
        (12, port(f"v{len(ending) + 1}", [])),
    )
    path.write_bytes(message((1, 8), (7, graph), (8, message((2, 13))), (14, message((1, "task"), (2, "x")))))
    return path


CLASSIFIER = ["GlobalAveragePool", "Reshape", "MatMul"]
PLAIN = ["--mean", 0, "--std", 1]


class Exported(ToolTest):
    def new_onnx(self):
        return self.new_path().with_suffix(".onnx")

    def chances(self, model, *flags, pictures=None):
        """Each picture's probabilities, in the order of the classes."""
        lines = self.output("predict", model, pictures or self.pictures / "red", "--top", 99, *flags)
        return [
            guess["probability"] for line in lines for guess in sorted(line["top"], key=lambda g: g["index"])
        ]

    def names(self):
        (path := self.new_path()).write_text("\n".join(COLOURS))
        return ["--classes", path]

    def test_a_runs_file_does_what_its_weights_do(self):
        run = self.trained("--ema", 0.5, "--keep-best")
        file = run.path / "model.onnx"
        self.assert_close(self.chances(file), self.chances(run.path), 1e-4)
        by_file, by_run = self.output("eval", file)[0], self.output("eval", run.path)[0]
        self.assert_close([by_file.pop("loss")], [by_run.pop("loss")], 1e-4)
        self.assertEqual(by_file, by_run)
        self.assertEqual(self.trained("--epochs", 0, "--weights", file).weights()[:50], run.weights()[:50])

        converted = self.new_onnx()
        self.succeeds(self.wick("convert", run.path, converted))
        self.assertTrue(converted.read_bytes() == file.read_bytes())
        self.fails(self.wick("convert", run.path, self.new_onnx(), "--dtype", "fp16"), "--dtype", code=2)
        self.fails(self.wick("convert", run.path, "a.pt", "--resize", 30), "only for", code=2)

    def test_an_earlier_releases_run_converts(self):
        release = Folder(__file__).path.parent / "second_release"
        self.succeeds(self.wick("convert", release / "run", converted := self.new_onnx()))
        picture = release / "photos/0.png"
        self.assert_close(
            self.chances(converted, pictures=picture), self.chances(release / "run", pictures=picture)
        )

    def test_a_model_that_the_tool_lacks_predicts_through_its_file(self):
        run = self.train("tiny", "--epochs", 1)
        self.assert_close(
            [self.output("eval", run.path)[0]["loss"]], [run.description()["result"]["test_loss"]]
        )
        before = self.chances(run.path)
        self.train("tiny", "--resume", out=run.path)
        self.assertNotEqual(self.chances(run.path), before)
        self.assert_close(
            [self.output("eval", run.path)[0]["loss"]], [run.description()["result"]["test_loss"]]
        )

        shutil.copy(run.path / "model.onnx", (other := self.new_path()).mkdir() or other)
        self.fails(self.start("tiny", out=other), "already holds a run")
        self.fails(self.start("tiny", "--resume", "--epochs", 4, "--trap", 8, out=run.path), "trap")
        self.fails(self.wick("predict", run.path, self.pictures), '"tiny"', "model.onnx")

    def test_a_foreign_file_gives_its_own_scores(self):
        picture = write_picture(self.new_path().with_suffix(".png"), (51, 102, 0))
        powers = [math.exp(score) for score in (0, 4, 2)]
        softmax = [power / sum(powers) for power in powers]
        for ending, expected in {
            (): softmax,
            ("Softmax",): softmax,
            ("Sigmoid",): [power / (1 + power) for power in powers],
        }.items():
            file = write_foreign(self.new_onnx(), [*CLASSIFIER, *ending])
            self.assert_close(self.chances(file, *PLAIN, pictures=picture), expected, 1e-4)
        self.assertIn("--mean 0.485", self.succeeds(self.wick("predict", file, picture)).stderr)
        self.fails(self.wick("predict", file, picture, "--image-size", 9), "--image-size of 8", code=2)

        self.succeeds(self.wick("convert", file, carded := self.new_onnx(), *PLAIN, *self.names()))
        self.assertIn("green 98.2%", self.succeeds(self.wick("predict", carded, picture)).stdout)

        free = write_foreign(self.new_onnx(), [], ("n", "h", "w", 3))
        self.fails(self.wick("predict", free, picture), "choose one with --image-size", code=2)
        self.fails(self.wick("predict", free, picture, "--image-size", 5), "[1, 3, 5, 5]", "segmentation")
        out = self.new_path()
        self.output(
            "predict", free, picture, "--image-size", 5, "--task", "segmentation", "--out", out, *PLAIN
        )
        self.assertEqual(set(read_png(out / picture.name).pixels), {1})
        rows = write_foreign(self.new_onnx(), [], ("n", 3))
        self.fails(self.wick("predict", rows, picture), "float32[n, 3]", "wick run")

    def test_a_foreign_file_is_scored_and_reported(self):
        file = write_foreign(self.new_onnx(), [*CLASSIFIER, "Softmax"])
        flags = ["--images", self.pictures, *PLAIN, *self.names()]
        score = self.output("eval", file, *flags)[0]
        self.assertEqual((score["correct"], score["total"]), (30, 30))
        page = self.new_path().with_suffix(".html")
        self.succeeds(self.wick("report", file, "--out", page, *flags))
        self.assertIn(f"<h2>{file.name}</h2>", page.read_text())
        self.assertIn("green", page.read_text())
        self.fails(self.wick("report", file, "--out", page, *PLAIN), "--images or --dataset", code=2)

    def test_a_foreign_file_is_fine_tuned(self):
        file = write_foreign(self.new_onnx(), [*CLASSIFIER, "Softmax"])
        data = write_folder(self.new_path(), ("sky", "grass"))

        def start(*flags, weights=file, out=None):
            out = out or self.new_path()
            common = ["--data", data, "--weights", weights, "--out", out, "--batch-size", 5, "--lr", 0.03]
            return self.wick("train", *common, "--schedule", "constant", *PLAIN, *flags, folder=out)

        run = self.succeeds(start("--epochs", 4))
        self.assertEqual(run.description()["result"]["accuracy"], 100)
        self.assertNotEqual(read_safetensors(run.path / "model.safetensors")[1]["body.conv/weight"][2], 10)
        self.assert_close(
            [self.output("eval", run.path)[0]["loss"]], [run.description()["result"]["test_loss"]], 1e-3
        )
        resumed = self.succeeds(start("--epochs", 2))
        self.assert_same_run(self.succeeds(start("--epochs", 4, "--resume", out=resumed.path)), run)
        self.assertTrue((resumed.path / "model.onnx").read_bytes() == (run.path / "model.onnx").read_bytes())

        again = self.succeeds(start("--epochs", 0, weights=run.path))
        self.assertEqual(again.description()["result"]["accuracy"], 100)
        self.fails(start("--overwrite", weights=run.path, out=run.path), "name another --out", code=2)
        self.fails(
            start(weights=write_foreign(self.new_onnx(), ["GlobalAveragePool"])), "can't be fine-tuned"
        )


if __name__ == "__main__":
    main()
