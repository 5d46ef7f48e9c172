"""wick-cifar10-speedrun, narrowed."""

import json
import re
import statistics

from files import Folder, read_safetensors, write_cifar
from harness import BIN, DEVICE, AppTest, added_calls, cpu_only, main, needs_mpi

APP = "cifar10-speedrun"
# Four steps an epoch. The whitening bias freezes after the third epoch.
SMALL = [
    "--width",
    2,
    "--batch-size",
    2,
    "--limit-train",
    8,
    "--limit-test",
    2,
    "--epochs",
    5,
    "--no-warm-up",
]


def tensors_of(run):
    return read_safetensors(run.path / "model.safetensors")[1]


class Speedrun(AppTest):
    def race(self, *flags, **options):
        return self.train(APP, *SMALL, *flags, **options)

    @cpu_only
    def test_it_learns_and_gives_its_times_and_the_mean_of_its_runs(self):
        flags = ["--width", 4, "--batch-size", 20, "--limit-train", 200, "--limit-test", 30, "--epochs", 2]
        job = self.race(*flags, "--runs", 3, "--seed", 5)
        runs = [Folder(job.path / f"seed{seed}") for seed in (5, 6, 7)]
        self.assertEqual([run.description()["settings"]["seed"] for run in runs], [5, 6, 7])
        self.assert_same_run(runs[1], self.race(*flags, "--seed", 6))
        accuracies = [run.description()["result"]["accuracy"] for run in runs]
        self.assertGreater(min(accuracies), 40)
        mean, deviation = statistics.mean(accuracies), statistics.stdev(accuracies)
        self.assertIn(f"a mean of {mean:.4g}% and a standard deviation of {deviation:.2g}\n", job.stdout)
        races = [float(text) for text in re.findall(r"race's rules, it took (\S+) s", job.stdout)]
        self.assertEqual(len(races), 3)
        self.assertLess(sum(races), float(re.search(r"whole process took (\S+) s", job.stdout)[1]))

        scoring = [BIN / "wick", "eval", runs[0].path, "--test-views", "flip-shift", "--json"]
        loss = json.loads(self.succeeds(self.spawn(scoring)).stdout)["loss"]
        self.assert_close([loss], [runs[0].description()["result"]["test_loss"]])

    def test_it_resumes_to_the_same_bytes_across_the_freeze(self):
        whole, out, stages = self.race(), self.new_path(), {}
        for steps in (11, 12, 14):
            stages[steps] = tensors_of(self.race("--resume", "--max-steps", steps, out=out))
        self.assert_same_run(self.race("--resume", out=out), whole)
        end = tensors_of(whole)
        self.assertNotEqual(stages[11]["whiten.bias"], stages[12]["whiten.bias"])
        same = {key for key in end if end[key] == stages[12][key]}
        norms = {f"layers.{group}.norm{number}.weight" for group in (1, 2, 3) for number in (1, 2)}
        self.assertEqual(same, {"whiten.weight", "whiten.bias", *norms})
        self.fails(self.start(APP, *SMALL, "--resume", "--epochs", 6, out=out), "--epochs is 5 there")

    @needs_mpi
    def test_two_ranks_follow_one_through_the_freeze(self):
        flags = ["--precision", "fp32", "--exact-muon", "--limit-train", 6, "--jitter", 0.2]
        flags += ["--lr", 0.02, "--bias-lr", 0.005, "--head-lr", 0.05]
        two, one = self.race(*flags, "--batch-size", 3, ranks=2), self.race(*flags, "--batch-size", 6)
        self.assert_close(two.losses(), one.losses(), 1e-3)
        self.fails(self.start(APP, *SMALL, "--shard-optimizer", ranks=2), "Muon: its state can't be sharded")

    def test_a_steady_step_is_one_graph_launch(self):
        if DEVICE != "cuda":
            self.skipTest("it needs the simulator")

        def count(*flags):
            log = self.new_path()
            return self.race(*flags, env={"WICK_SIM_COUNTERS": log}), json.loads(log.read_text())

        for steps in (3, 15):
            (_, short), (replayed, long) = count("--max-steps", steps), count("--max-steps", steps + 1)
            # Besides, the host writes each of the falling rates with a launch that carries it.
            self.assertEqual(
                added_calls(short, long), {"graph_launches": 1, "kernel_launches": 4 if steps == 3 else 3}
            )
            print(f"At step {steps}: {long['graph_nodes']} nodes, longest path {long['graph_path_nodes']}")
        self.assertEqual(replayed.description()["settings"]["precision"], "bf16")
        self.assert_same_run(replayed, count("--max-steps", 16, "--no-graph")[0])

    def test_no_kernel_takes_its_general_form(self):
        if DEVICE != "cuda":
            self.skipTest("it needs the simulator")
        for flags in ([], ["--silu"]):
            log = self.new_path()
            # As at the full width, the channels fill packs of 16 bytes.
            self.race("--width", 8, "--epochs", 1, "--limit-train", 2, *flags, env={"WICK_SIM_BYTES": log})
            kernels = set(log.read_text().splitlines())
            self.assertTrue(any("batch_norm_gradient_kernel" in kernel for kernel in kernels))
            self.assertEqual([kernel for kernel in kernels if "General" in kernel], [])

    def test_no_device_memory_is_allocated_after_the_warm_up(self):
        if DEVICE != "cuda":
            self.skipTest("it needs the simulator")
        # The race's own sizes, with five steps an epoch. Nothing is computed, so the images may be black.
        data = self.new_path()
        for name in ("test_batch", *(f"data_batch_{part}" for part in range(1, 6))):
            write_cifar(data / f"cifar-10-batches-bin/{name}.bin", [(0, bytes(3072))] * 2000)

        def count(*flags):
            log = self.new_path()
            words = [BIN / f"wick-{APP}", "--data", data, "--out", self.new_path(), "--device", "cuda"]
            self.succeeds(
                self.spawn([*words, *flags], env={"WICK_SIM_COUNTERS": log, "WICK_SIM_PLAN_ONLY": 1})
            )
            return json.loads(log.read_text())

        warm_up, whole = count("--no-warm-up", "--epochs", 1, "--max-steps", 3), count()
        # Each epoch's first step is an eager check, and each of the two captures follows one more.
        self.assertEqual(whole["graph_launches"] - warm_up["graph_launches"], 40 - 8 - 2)
        # The one is of pinned memory, for the steps' results, and comes before the clock starts.
        self.assertEqual(whole["allocations"] - warm_up["allocations"], 1)

    def test_the_warm_up_changes_no_result(self):
        flags = [*SMALL[:-1], "--epochs", 1, "--silu", "--view-share", 0.5]
        self.assert_same_run(self.train(APP, *flags), self.train(APP, *flags, "--no-warm-up"))


if __name__ == "__main__":
    main()
