"""A task with several models and optimizers."""

import json
import math

from files import read_safetensors
from harness import DEVICE, AppTest, main, needs_mpi


def state(run):
    """Both models' weights, and the task's tensor."""
    tensors = read_safetensors(run.path / "checkpoint.safetensors")[1]
    return [value for key in sorted(tensors) if key.startswith(("model", "task.")) for value in tensors[key]]


class Adversarial(AppTest):
    def assert_same_updates(self, ours, theirs, tolerance=1e-5):
        self.assertLess(math.dist(state(ours), state(theirs)), tolerance)

    def test_every_part_learns_and_is_saved(self):
        early, late = (self.train("adversarial", "--max-steps", steps) for steps in (1, 4))
        before, after = (read_safetensors(run.path / "checkpoint.safetensors")[1] for run in (early, late))
        for key in (
            "model.0.weight",
            "model.2.bias",
            "models.critic.0.weight",
            "task.weight",
            "optimizers.critic.state.0.momentum_buffer",
            "schedulers.critic.last_epoch",
        ):
            self.assertNotEqual(before[key], after[key], key)
        critic = read_safetensors(late.path / "model.critic.safetensors")[1]
        self.assertEqual(critic["0.weight"], after["models.critic.0.weight"])

    @needs_mpi
    def test_three_ranks_make_the_updates_of_one(self):
        # Two ranks' last batch is empty, where the learned tensor's gradient would be NaN.
        flags = ["--limit-train", 25]
        shared = self.train("adversarial", *flags, "--batch-size", 2, ranks=3)
        self.assert_same_updates(shared, self.train("adversarial", *flags, "--batch-size", 6))
        sharded = self.train("adversarial", *flags, "--batch-size", 2, "--shard-optimizer", ranks=3)
        self.assert_same_updates(sharded, shared)

    @needs_mpi
    def test_an_empty_batch_is_no_anomaly(self):
        flags = ["--limit-train", 7, "--batch-size", 2, "--epochs", 1]
        checked = self.train("adversarial", *flags, "--detect-anomaly", ranks=3)
        self.assert_same_updates(checked, self.train("adversarial", *flags, ranks=3))

    def test_one_scaler_serves_all_optimizers(self):
        # The first scale overflows, so some optimizers skip steps that others make. A wrong unscaling
        # by a factor of 2 would show in the ratio of the first updates.
        flags = ["--limit-train", 64, "--batch-size", 64, "--accumulate", 2]
        start = state(self.train("adversarial", *flags, "--lr", 0, "--max-steps", 1))
        exact, scaled = (
            state(self.train("adversarial", *flags, "--precision", kind, "--max-steps", 1))
            for kind in ("fp32", "fp16")
        )
        moved = [
            (a - s, b - s)
            for s, a, b in zip(start, exact, scaled, strict=True)
            if b != s and abs(a - s) > 1e-3
        ]
        self.assertGreater(len(moved), 5)
        self.assert_close(*zip(*moved, strict=True), tolerance=0.25)

    def test_it_resumes_to_the_same_bytes(self):
        for flags in (["--precision", "fp16", "--accumulate", 2], ["--draws"]):
            with self.subTest(flags):
                out = self.train("adversarial", *flags, "--max-steps", 2).path
                resumed, whole = (
                    self.train("adversarial", *flags, "--resume", out=out),
                    self.train("adversarial", *flags),
                )
                self.assert_same_run(resumed, whole)
                self.assertEqual(state(resumed), state(whole))

    def test_it_is_captured_unless_it_draws_on_the_host(self):
        if DEVICE != "cuda":
            self.skipTest("it needs the simulator")
        # Two steps warm up, and the second epoch's first is a check.
        for flags, launches in [([], 9), (["--draws"], 0)]:
            log = self.new_path()
            run = self.train("adversarial", *flags, env={"WICK_SIM_COUNTERS": log})
            self.assertEqual(json.loads(log.read_text())["graph_launches"], launches)
            self.assertEqual(state(run), state(self.train("adversarial", *flags, "--no-graph")))

    def test_the_first_operation_to_overflow_is_named(self):
        self.train("tiny", "--detect-anomaly", "--max-steps", 4)
        self.fails(self.start("adversarial", "--detect-anomaly", "--lr", 1e30), " made a")


if __name__ == "__main__":
    main()
