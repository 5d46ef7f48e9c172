"""Runs the programs of apps/examples, which are in WICK_BIN."""

import json
import math
import random
import re
import struct

from files import TRAIN_COUNT, read_safetensors, samples, update_error
from harness import BIN, DEVICE, AppTest, cpu_only, main, mpirun, needs_mpi
from pictures import png

# The examples take a GPU if they see one.
ON_DEVICE = {"CUDA_VISIBLE_DEVICES": -1} if DEVICE == "cpu" else {}


class ExamplesTest(AppTest):
    def output_of(self, words):
        run = self.succeeds(self.spawn(words, env=ON_DEVICE))
        self.assertEqual(run.stderr, "")
        return run.stdout

    def test_inference_reads_digits_with_the_training_loops_weights(self):
        weights = f"{self.new_path()}.safetensors"
        trained = self.output_of([BIN / "training_loop", self.data, weights])
        self.assertRegex(trained, r"\Aepoch 1: .*\nepoch 2: 100% correct\n\Z")

        labels = {}
        for label, pixels in samples(6, 784, seed=9):
            path = self.new_path()
            path.write_bytes(png(28, 28, pixels))
            labels[str(path)] = str(label)
        printed = self.output_of([BIN / "inference", weights, *labels])
        self.assertEqual(dict(re.findall(r"(.+): (\d) \(", printed)), labels)

    def test_a_bad_file_is_named(self):
        run = self.spawn([BIN / "inference", "absent.pt", "absent.png"])
        self.assertEqual(run.wait(), 1)
        self.assertIn("absent.pt", run.stderr)

    def check_distributed(self, ranks):
        weights = self.new_path().with_suffix(".safetensors")
        words = [BIN / "distributed", self.data, weights]
        printed = self.output_of(mpirun(*[words] * ranks) if ranks > 1 else words)
        first, last = map(float, re.findall(rf"loss (\S+) on {TRAIN_COUNT} samples", printed))
        self.assertLess(last, first / 4)
        self.assertIn("1.running_var", read_safetensors(weights)[1])

    def test_the_distributed_example_runs_alone(self):
        self.check_distributed(1)

    @needs_mpi
    def test_the_distributed_example_runs_on_two_ranks(self):
        self.check_distributed(2)

    def test_the_networks_train_and_two_draw_their_samples(self):
        # The simulator takes three steps, of which the last is captured.
        samples, epochs = (2, 3) if DEVICE == "cuda" else (64, 12)
        small = ["--batch-size", samples, "--limit-train", samples, "--limit-test", 2, "--epochs", epochs]
        for name in ("vae", "vit") if DEVICE == "cuda" else ("vae", "dcgan", "vit"):
            with self.subTest(name):
                out = self.new_path()
                words = [
                    BIN / name,
                    "--data",
                    self.data,
                    "--out",
                    out,
                    "--device",
                    DEVICE,
                    "--no-cudnn-benchmark",
                ]
                run = self.succeeds(self.spawn([*words, *small], out))
                measure = "critic" if name == "dcgan" else "loss"
                first, *_, last = map(float, re.findall(rf"{measure}[ =]([\d.]+)", run.stdout))
                self.assertLess(last, first, run) if DEVICE == "cpu" else self.assertNotEqual(last, first)
                if name in ("vae", "dcgan"):
                    picture = (self.root / f"{name}.png").read_bytes()
                    self.assertEqual(struct.unpack(">II", picture[16:24]), (242, 242))

    def test_the_custom_layer_matches_autograd_and_learns(self):
        printed = self.output_of([BIN / "custom_layer"])
        self.assertLess(float(re.search(rf"autograd on {DEVICE}: (\S+)", printed)[1]), 1e-3)
        first, _, last = map(float, re.findall(r"loss (\S+)", printed))
        self.assertLess(last, first / 50)
        self.assertGreater(abs(float(re.search(r"beta: (\S+)", printed)[1]) - 1), 0.1)


class ModelsTest(AppTest):
    """The examples whose twins are in scripts/pytorch/examples.py."""

    NAMES = ("diffusion", "wgan_gp", "lstm", "unet")

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.runs = {}
        draw = random.Random(0)
        words = ["a", "wick", "burns", "in", "the", "café"]
        cls.lines = [" ".join(draw.choices(words, k=draw.randint(1, 4))) for _ in range(80)]
        cls.sentences = cls.root / "sentences.txt"
        cls.sentences.write_text("\n".join(cls.lines) + "\n", "utf-8")

    def command(self, app, *flags, out):
        """Four updates. Of three ranks, the last gets nothing of the fourth batch or of the test set."""
        own = {
            "diffusion": ["--sampling-steps", 0],
            "wgan_gp": ["--critic-steps", 2],
            "lstm": ["--data", self.sentences],
            "unet": ["--lr", 0.0001],  # At its own rate, rounding errors grow too quickly to compare runs.
        }
        # Without --deterministic, a GPU rounds products to TF32.
        common = [
            "--data",
            self.data,
            "--out",
            out,
            "--device",
            DEVICE,
            "--deterministic",
            "--log-interval",
            1,
        ]
        small = ["--epochs", 1, "--batch-size", 3, "--limit-train", 11, "--limit-test", 2]
        return [BIN / app, *common, *small, *own[app], *flags]

    @cpu_only
    def test_they_learn_and_two_draw_their_samples(self):
        for name, flags in {
            "diffusion": ["--sampling-steps", 2],
            "lstm": [],
            "unet": ["--lr", 0.003],
        }.items():
            with self.subTest(name):
                run = self.train(name, "--batch-size", 8, "--limit-train", 32, "--epochs", 4, *flags)
                first, *_, last = run.records("epoch")
                self.assertLess(last["train_loss"], first["train_loss"] * 0.8)
        first, *_, last = self.whole_run("wgan_gp").records("step")
        self.assertGreater(last["metrics"]["distance"], first["metrics"]["distance"] + 1)
        for name in ("diffusion", "wgan_gp"):
            picture = (self.root / f"{name}.png").read_bytes()
            self.assertEqual(struct.unpack(">II", picture[16:24]), (122, 122))

    def whole_run(self, name):
        """It is made once for all tests, with the simulator's counters in NAME.json."""
        if name not in self.runs:
            self.runs[name] = self.train(name, env={"WICK_SIM_COUNTERS": self.root / f"{name}.json"})
        return self.runs[name]

    def test_resumed_inside_an_epoch_they_give_the_same_bytes(self):
        for name in self.NAMES:
            with self.subTest(name):
                stopped = self.train(name, "--max-steps", 2)
                resumed = self.train(name, "--resume", out=stopped.path)
                self.assertIn("Resuming", resumed.stdout)
                self.assert_same_run(resumed, self.whole_run(name))

    @needs_mpi
    def test_three_ranks_make_the_updates_of_one(self):
        def figures(run):
            last = run.records()[-1]
            return [*run.losses(), last["test_loss"], *last.get("test_metrics", {}).values()]

        for name in self.NAMES:
            with self.subTest(name):
                alone, start = self.whole_run(name), self.train(name, "--epochs", 0, "--device", "cpu")
                shared = self.train(name, "--batch-size", 1, ranks=3)
                self.assertLess(update_error(shared, alone, start), 1e-2)
                self.assertLess(math.dist(figures(shared), figures(alone)), 1e-3)

    @cpu_only
    def test_sentences_count_however_their_file_was_saved(self):
        windows = self.new_path()
        windows.write_text(" \r\n\r\n".join(self.lines), "utf-16")
        self.assert_same_run(self.train("lstm", "--data", windows), self.whole_run("lstm"))
        for text, message in (("One.\n", "fewer than ten"), ("\n" + "x" * 2001, "line 2 is too long")):
            windows.write_text(text)
            run = self.start("lstm", "--data", windows)
            self.assertEqual(run.wait(), 1, run)
            self.assertIn(message, run.stderr)

    def test_those_whose_data_is_on_the_gpu_are_captured(self):
        if DEVICE != "cuda":
            self.skipTest("it needs the simulator")
        for name in ("diffusion", "wgan_gp"):
            self.whole_run(name)
            self.assertEqual(json.loads((self.root / f"{name}.json").read_text())["graph_launches"], 1, name)


if __name__ == "__main__":
    main()
