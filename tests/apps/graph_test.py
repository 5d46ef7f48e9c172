"""On the simulator: a steady step is one graph launch, and gives the eager step's bytes."""

import json

from harness import APPS, AppTest, main, needs_mpi

SMALL = ["--batch-size", 2, "--limit-train", 200, "--limit-test", 2]


class Graph(AppTest):
    def count(self, app, steps, *flags, ranks=1):
        """A run, and what each of its ranks asked of its GPU."""
        log = self.new_path()
        run = self.train(
            app, *SMALL, "--max-steps", steps, *flags, ranks=ranks, env={"WICK_SIM_COUNTERS": log}
        )
        counters = sorted(map(json.loads, log.read_text().splitlines()), key=lambda line: line["rank"])
        self.assertEqual(len(counters), ranks)
        return run, counters

    def check_steady_steps(self, app, *flags, ranks):
        # Two steps warm up, and the third is captured.
        (_, before), (replayed, after) = (self.count(app, steps, *flags, ranks=ranks) for steps in (3, 5))
        for short, long in zip(before, after, strict=True):
            added = {name: long[name] - short[name] for name in long if long[name] != short[name]}
            self.assertEqual(added, {"graph_launches": 2})
        eager, counters = self.count(app, 5, *flags, "--no-graph", ranks=ranks)
        self.assertEqual(counters[0]["graph_launches"], 0)
        self.assert_same_run(replayed, eager)

    def test_one_rank(self):
        for app in APPS:
            with self.subTest(app):
                self.check_steady_steps(app, ranks=1)

    @needs_mpi
    def test_two_ranks(self):
        for app in APPS:
            with self.subTest(app):
                self.check_steady_steps(app, ranks=2)

    def test_the_loss_scaler(self):
        self.check_steady_steps("tiny", "--amp", "--adam", ranks=1)

    def test_dropped_batches(self):
        flags = ["--as-written", "--batch-size", 1, "--limit-train", 10, "--epochs", 1]
        replayed, (counters,) = self.count("mnist", 100, *flags)
        self.assertGreater(counters["graph_launches"], 0)
        self.assert_same_run(replayed, self.count("mnist", 100, *flags, "--no-graph")[0])

    @needs_mpi
    def test_replays_among_short_batches_schedules_profiles_and_evaluations(self):
        flags = ["--epochs", 3, "--limit-train", 45, "--accumulate", 2, "--profile", "--checkpoint-every", 4]
        replayed, counters = self.count("tiny", 100, *flags, ranks=2)
        # Each epoch has two profiled steps, three steady ones and a short one.
        self.assertEqual([rank["graph_launches"] for rank in counters], [9, 9])
        self.assert_same_run(replayed, self.count("tiny", 100, *flags, "--no-graph", ranks=2)[0])

    def test_an_eager_step_makes_at_most_40_calls(self):
        (before,), (after,) = (self.count("cifar10-cnn", steps, "--no-graph")[1] for steps in (2, 3))
        calls = sum(after[kind] - before[kind] for kind in ("kernel_launches", "library_calls"))
        self.assertTrue(0 < calls <= 40, calls)
        self.assertEqual(after["synchronizations"], before["synchronizations"])


if __name__ == "__main__":
    main()
