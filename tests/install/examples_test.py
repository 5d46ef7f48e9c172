"""Runs the programs of apps/examples, which are in WICK_BIN."""

import re

from files import TRAIN_COUNT, read_safetensors, samples
from harness import BIN, DEVICE, AppTest, main, mpirun, needs_mpi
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

    def test_the_custom_layer_matches_autograd_and_learns(self):
        printed = self.output_of([BIN / "custom_layer"])
        self.assertLess(float(re.search(rf"autograd on {DEVICE}: (\S+)", printed)[1]), 1e-3)
        first, _, last = map(float, re.findall(r"loss (\S+)", printed))
        self.assertLess(last, first / 50)
        self.assertGreater(abs(float(re.search(r"beta: (\S+)", printed)[1]) - 1), 0.1)


if __name__ == "__main__":
    main()
