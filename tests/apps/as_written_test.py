"""Each of the scripts' mistakes that changes the weights, with and without --as-written."""

import shutil

from files import TRAIN_COUNT, samples, update_error, write_mnist
from harness import APPS, AppTest, main, needs_mpi

# Then a step's loss depends only on which samples it has.
FROZEN = ["--lr", 0, "--no-dropout", "--no-augment"]


class AsWritten(AppTest):
    @needs_mpi
    def test_shards_are_padded(self):
        for app in APPS:
            flags = ["--epochs", 1, "--limit-train", 7, "--limit-test", 3]
            for mistake, samples_seen in (([], 7), (["--as-written"], 8)):
                (epoch,) = self.train(app, *flags, *mistake, ranks=2).records("epoch")
                self.assertEqual((epoch["train_total"], epoch["test_total"]), (samples_seen, 3), app)

    def test_the_shuffle_has_seed_0(self):
        for app in APPS.keys() - {"mnist"}:
            flags = [*FROZEN, "--max-steps", 2]
            seed_0 = self.train(app, *flags, "--seed", 0)
            flags += ["--seed", 5, "--weights", seed_0.path / "model.safetensors"]
            self.assertNotEqual(self.train(app, *flags).losses(), seed_0.losses(), app)
            self.assertEqual(self.train(app, *flags, "--as-written").losses(), seed_0.losses(), app)

    def test_every_epoch_has_one_order(self):
        for app in APPS.keys() - {"mnist"}:
            meant, written = (self.train(app, *FROZEN, *mistake) for mistake in ([], ["--as-written"]))
            self.assertNotEqual(meant.losses(1), meant.losses(2), app)
            self.assertEqual(written.losses(1) == written.losses(2), app != "cifar10-thinnet", app)

    def test_mnist_learns_only_from_even_batches_and_the_last(self):
        rows = list(samples(TRAIN_COUNT, 784, 0))
        kept = rows[0:4] + rows[8:12] + rows[16:20] + rows[20:22]
        copy = shutil.copytree(self.data, self.new_path())
        write_mnist(copy / "MNIST/raw", "train", kept)
        written = self.train("mnist", "--limit-train", 22, "--as-written")
        self.assert_same_run(written, self.train("mnist", "--data", copy, "--accumulate_grad_batches", 1))

    def test_mnist_accumulates_into_the_mean_of_its_samples(self):
        flags = ["--limit-train", 21, "--epochs", 1, "--no-dropout"]  # The last group is 4 + 1 samples.
        start = self.train("mnist", "--epochs", 0)
        grouped = self.train("mnist", *flags)
        whole = self.train("mnist", *flags, "--batch-size", 8, "--accumulate_grad_batches", 1)
        self.assert_close(grouped.losses(), whole.losses(), 1e-4)
        self.assertLess(update_error(grouped, whole, start), 1e-2)

    @needs_mpi
    def test_cifar100_ddp_keeps_batch_norm_per_rank(self):
        flags = [*FROZEN, "--max-steps", 1]
        (whole,) = self.train("cifar100-ddp", *flags, "--batch-size", 8).losses()
        self.assert_close(self.train("cifar100-ddp", *flags, ranks=2).losses(), [whole])
        (apart,) = self.train("cifar100-ddp", *flags, "--as-written", ranks=2).losses()
        self.assertGreater(abs(apart / whole - 1), 1e-3)


if __name__ == "__main__":
    main()
