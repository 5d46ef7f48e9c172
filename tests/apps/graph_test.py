"""On the simulator: a steady step is one graph launch, and gives the eager step's bytes."""

import json

from files import write_data
from harness import APPS, BIN, AppTest, added_calls, main, needs_mpi

SMALL = ["--batch-size", 2, "--limit-train", 200, "--limit-test", 2]

# The most nodes in an fp32 step with one rank, and on its longest path, by app and batch size.
GRAPH_LIMITS = {
    ("mnist", 64): (48, 40),
    ("cifar10-cnn", 32): (31, 26),
    ("cifar100-ddp", 64): (27, 23),
    ("cifar10-thinnet", 512): (75, 65),
    ("cifar100-mobilenet", 32): (400, 330),
    ("cifar100-mobilenet", 128): (400, 330),
}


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
            self.assertEqual(added_calls(short, long), {"graph_launches": 2})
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

    @needs_mpi
    def test_a_sharded_optimizer(self):
        self.check_steady_steps("tiny", "--amp", "--adam", "--shard-optimizer", ranks=3)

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

    def test_an_eager_step_makes_at_most_33_calls(self):
        (before,), (after,) = (self.count("cifar10-cnn", steps, "--no-graph")[1] for steps in (2, 3))
        calls = sum(after[kind] - before[kind] for kind in ("kernel_launches", "library_calls"))
        self.assertTrue(0 < calls <= 33, calls)
        self.assertEqual(after["synchronizations"], before["synchronizations"])

    def graph_of(self, app, batch_size, *flags):
        """The nodes of a step's graph at its real size, and on its longest path. Nothing is computed."""
        log = self.new_path()
        data = ["--data", self.large_data, "--limit-test", 2]
        command = [
            BIN / f"wick-{app}",
            *data,
            "--out",
            self.new_path(),
            "--batch-size",
            batch_size,
            "--lr",
            0.01,
        ]
        command += ["--device", "cuda", "--no-cudnn-benchmark", "--max-steps", 3, *flags]
        self.spawn(command, env={"WICK_SIM_COUNTERS": log, "WICK_SIM_PLAN_ONLY": 1}).wait()
        counters = json.loads(log.read_text())
        self.assertEqual(counters["graph_launches"], 1)
        return counters["graph_nodes"], counters["graph_path_nodes"]

    def test_the_apps_graphs_are_short(self):
        self.large_data = self.new_path()
        write_data(self.large_data, 1600)
        for (app, batch_size), (most_nodes, longest_path) in GRAPH_LIMITS.items():
            with self.subTest(app, batch_size=batch_size):
                nodes, path = self.graph_of(app, batch_size)
                narrow_nodes, _ = self.graph_of(app, batch_size, "--precision", "bf16")
                print(f"{app} at {batch_size}: {nodes} nodes, longest path {path}, {narrow_nodes} in bf16")
                self.assertLessEqual(nodes, most_nodes)
                self.assertLessEqual(path, longest_path)
                self.assertLessEqual(narrow_nodes, nodes + 3)

    def test_one_stream_makes_the_graph_a_chain_with_the_same_result(self):
        log = self.new_path()
        flags = [*SMALL, "--max-steps", 4]
        chained = self.train("tiny", *flags, env={"WICK_ONE_STREAM": 1, "WICK_SIM_COUNTERS": log})
        counters = json.loads(log.read_text())
        self.assertEqual(counters["graph_path_nodes"], counters["graph_nodes"])
        self.assert_same_run(chained, self.train("tiny", *flags))

    @needs_mpi
    def test_collectives_keep_their_priority_in_a_graph(self):
        # One bucket and the status.
        _, counters = self.count("tiny", 3, "--bucket-mb", 100, ranks=2)
        self.assertTrue(
            all(2 <= rank["graph_urgent_nodes"] < rank["graph_nodes"] / 2 for rank in counters), counters
        )

    @needs_mpi
    def test_the_order_of_threads_and_streams_changes_no_bit(self):
        for app, flags in [("cifar10-thinnet", ["--precision", "bf16"]), ("tiny", ["--bucket-mb", 0.001])]:
            first, *others = (
                self.train(app, *SMALL, "--max-steps", 4, *flags, ranks=2, env={"WICK_SIM_SEED": seed})
                for seed in (1, 2, 3)
            )
            for other in others:
                self.assert_same_run(first, other)


if __name__ == "__main__":
    main()
