"""The number of ranks doesn't change the result, and ranks that differ are told so."""

import os
import re
import shutil

from files import read_safetensors, update_error
from harness import AppTest, cpu_only, main, mpirun, needs_mpi


@needs_mpi
class Ranks(AppTest):
    def check_rank_counts(self, app, counts, *flags, tolerance=1e-4):
        """At a global batch of 12."""
        start = self.train(app, "--epochs", 0)
        alone = self.train(app, *flags, "--batch-size", 12)
        runs = [self.train(app, *flags, "--batch-size", 12 // ranks, ranks=ranks) for ranks in counts]
        for run in runs:
            self.assert_close(run.losses(), alone.losses(), tolerance)
            self.assertLess(update_error(run, alone, start), 10 * tolerance)
            for ours, theirs in zip(run.records("epoch"), alone.records("epoch"), strict=True):
                for count in ("train_total", "test_total", "test_correct"):
                    self.assertEqual(ours[count], theirs[count])
                self.assert_close([ours["test_loss"]], [theirs["test_loss"]], tolerance)
        return runs

    def test_any_count_gives_the_same_updates_and_identical_replicas(self):
        # The last batch has 2 samples, and 10 test images fit neither 3 nor 4 ranks evenly.
        for ranks, run in enumerate(self.check_rank_counts("tiny", (2, 3, 4), "--limit-train", 50), start=2):
            checksums = re.findall(r"ends with weights (\w+)", run.stdout)
            self.assertEqual(checksums, checksums[:1] * ranks)

    def test_accumulation_with_more_ranks_than_test_images(self):
        self.check_rank_counts("tiny", (3,), "--limit-train", 85, "--limit-test", 2, "--accumulate", 2)

    @cpu_only
    def test_the_apps(self):
        for app in ("mnist", "cifar10-cnn", "cifar100-ddp", "cifar10-thinnet"):
            with self.subTest(app):
                self.check_rank_counts(app, (4,), "--limit-train", 15, "--epochs", 1, tolerance=1e-3)

    def test_buckets_and_their_precision(self):
        start, plain = self.train("tiny", "--epochs", 0), self.train("tiny", "--max-steps", 3, ranks=2)
        self.assert_same_run(self.train("tiny", "--max-steps", 3, "--bucket-mb", 0.0001, ranks=2), plain)
        error = update_error(self.train("tiny", "--max-steps", 3, "--bf16-gradients", ranks=2), plain, start)
        self.assertTrue(1e-5 < error < 2e-2, error)

    def test_a_sharded_optimizer_resumes_on_any_ranks_sharded_or_not(self):
        flags = ["--adam", "--lr", 0.01, "--accumulate", 2, "--limit-train", 96, "--epochs", 1]
        start, whole = self.train("tiny", "--epochs", 0), self.train("tiny", *flags, "--batch-size", 12)
        out = self.new_path()
        for steps, ranks, sharded in [(1, 4, True), (2, 3, True), (3, 1, False), (4, 2, True)]:
            own = ["--batch-size", 12 // ranks, "--max-steps", steps, *["--shard-optimizer"] * sharded]
            run = self.train("tiny", *flags, *own, "--resume", out=out, ranks=ranks)
        self.assert_close(run.losses(), whole.losses(), 1e-4)
        self.assertLess(update_error(run, whole, start), 1e-3)

    def test_a_sharded_checkpoint_is_the_unsharded_one(self):
        # The order of each sum is the same with two ranks, so no bit differs.
        flags = ["--adam", "--precision", "fp16", "--max-steps", 3, "--bucket-mb", 0.0001]
        runs = [self.train("tiny", *flags, *more, ranks=2) for more in ([], ["--shard-optimizer"])]
        plain, sharded = (read_safetensors(run.path / "checkpoint.safetensors")[1] for run in runs)
        self.assertEqual(sharded, plain)


@needs_mpi
@cpu_only
class Disagreement(AppTest):
    def with_odd_rank(self, *flags, app="tiny"):
        out = self.new_path()
        usual = self.command("tiny", out=out)
        return self.spawn(mpirun(usual, self.command(app, *flags, out=out), usual), out)

    def test_settings(self):
        self.fails(self.with_odd_rank("--lr", 0.5), "rank 1", "--lr is 0.5 there, but 0.05 on rank 0")
        self.fails(self.with_odd_rank("--seed", 3), "rank 1", "--seed is 3 there")
        self.fails(self.with_odd_rank("--limit-train", 28), "rank 1", "--limit-train is 28 there")
        self.fails(self.with_odd_rank(app="cifar10-cnn"), "rank 1", "wick-cifar10-cnn there")

    def test_data(self):
        copy = shutil.copytree(self.data, self.new_path())
        self.succeeds(self.with_odd_rank("--data", copy))
        path = copy / "cifar-10-batches-bin/data_batch_1.bin"
        with path.open("r+b") as file:
            file.write(b"\x01\x02\x03")
        self.fails(self.with_odd_rank("--data", copy), "rank 1", "training set", "checksum")
        os.truncate(path, 5000)
        self.fails(self.with_odd_rank("--data", copy), "rank 1", path)


if __name__ == "__main__":
    main()
