"""`wick train`."""

import json
import math
import re
import shutil

from files import read_safetensors, split_safetensors, write_safetensors
from harness import cpu_only, main, needs_mpi
from pictures import write_folder
from tool import ToolTest

CHOICES = "--new-head --batch-size=8 --epochs=30 --lr=0.0005 --head-lr-factor=10 --freeze-epochs=6"


def tensors(run):
    return read_safetensors(run.path / "model.safetensors")[1]


class Data(ToolTest):
    @cpu_only
    def test_it_learns_a_folder(self):
        run = self.learned("--resize", 36, "--mean", "0.5,0.5,0.5", "--std", 0.25)
        self.assertIn("Epoch 2/2: training loss", run.stdout)
        epoch = run.records("epoch")[-1]
        self.assertEqual([epoch[key] for key in ("train_total", "test_correct", "test_total")], [24, 6, 6])
        metadata = read_safetensors(run.path / "model.safetensors")[0]
        self.assertEqual(metadata.pop("model"), "cifar10_cnn")
        self.assertRegex(metadata.pop("trained"), r"\A([0-9a-f]{12}){24}\Z")
        self.assertEqual(
            {key: json.loads(value) for key, value in metadata.items()},
            {
                "classes": ["blue", "green", "red"],
                "channels": 3,
                "size": 32,
                "resize": 36,
                "mean": [0.5] * 3,
                "std": [0.25],
                "libjpeg": True,
                "upright": True,
                "on_background": True,
                "reading": 2,
            },
        )

    @cpu_only
    def test_it_trains_what_an_app_does(self):
        data = ["--dataset", "cifar10", "--data", self.data, "--limit-train", 24, "--limit-test", 10]
        recipe = ["--optimizer", "adam", "--schedule", "constant", "--augment", "flip,crop=4", "--seed", 42]
        run = self.trained("--model", "cifar10_cnn", *data, *recipe, "--mean", 0.5, "--std", 0.5, "-b", 4)
        self.assert_same_run(run, self.train("cifar10-cnn"))

    @cpu_only
    def test_any_model_takes_any_data(self):
        mnist = ["--dataset", "mnist", "--data", self.data, "--limit-test", 2]
        for flags in [
            ["--model", "mnist_net"],
            ["--model", "cifar100_net", *mnist],
            ["--model", "mobilenet_v2", "--width", 0.125],
            ["--model", "resnet18", "--image-size", 16, *mnist],
        ]:
            with self.subTest(flags):
                (loss,) = self.trained(*flags, "--max-steps", 1, "--optimizer", "sgd").losses()
                self.assertLess(loss, 5)

    def test_a_streamed_set_gives_the_same_run_whatever_the_workers(self):
        self.assert_same_run(self.trained("--hold-mb", 0, "--workers", 2), self.trained())
        cropping = ["--augment", "resized-crop=0.5,flip", "--epochs", 1]
        self.assert_same_run(self.trained(*cropping, "--workers", 0), self.trained(*cropping, "-j", 3))

    @cpu_only
    def test_the_split(self):
        def result(*flags):
            return self.trained("--epochs", 0, *flags).description()["result"]

        self.assertEqual(result("--test-share", 0.5)["test_total"], 15)
        self.assertNotEqual(result("--split-seed", 1)["test_loss"], result()["test_loss"])
        self.fails(self.start_training("--test-share", 0), "has no test images")

    @cpu_only
    def test_a_bad_picture_is_named_and_skipped_only_on_request(self):
        folder = shutil.copytree(self.pictures, self.new_path())
        (folder / "red/a\033[2J.png").write_text("<html>")
        self.fails(self.start_training("--data", folder), r"red/a\x1b[2J.png")
        run = self.trained("--data", folder, "--skip-bad")
        self.assertRegex(run.stderr, r"skipped: .*red/a\\x1b")
        self.assertEqual(sum(run.records("epoch")[0][key] for key in ("train_total", "test_total")), 30)

    @needs_mpi
    def test_ranks_give_one_ranks_losses(self):
        flags = ["--sync-batch-norm", "--optimizer", "sgd", "--augment", "resized-crop,rotate", "--epochs", 1]
        two = self.trained(*flags, "--batch-size", 3, "--nproc", 2)
        self.assertEqual(two.description()["ranks"], 2)
        self.assert_close(two.losses()[:2], self.trained(*flags).losses()[:2], 1e-3)


class Optimization(ToolTest):
    @cpu_only
    def test_optimizers(self):
        for flags, parts in [
            ([], ["AdamW(", "weight_decay=0.01"]),
            (["--optimizer", "adam", "--momentum", 0.8], ["Adam(", "0.8"]),
            (["--optimizer", "adadelta", "--weight-decay", 0.5], ["Adadelta(lr=1,", "weight_decay=0.5"]),
            (["--optimizer", "sgd", "--nesterov"], ["SGD(lr=0.01,", "momentum=0.9", "nesterov"]),
            (["--optimizer", "rmsprop"], ["RMSprop(lr=0.001, alpha=0.99"]),
            (["--optimizer", "muon"], ["Muon(lr=0.001, momentum=0.95), AdamW("]),
        ]:
            described = self.trained("--epochs", 0, *flags).description()["optimizer"]
            for part in parts:
                self.assertIn(part, described)

    @cpu_only
    def test_schedules_move_with_each_step(self):
        def cosine(share):
            return (1 + math.cos(math.pi * share)) / 2

        # The rates of the steps 3, 7 and 11, counted from 0.
        for flags, shares in [
            ([], [cosine(3 / 12), cosine(7 / 12), cosine(11 / 12)]),
            (["--warmup-epochs", 1.5], [4 / 7, cosine(1 / 6), cosine(5 / 6)]),
            (["--schedule", "constant", "--warmup-epochs", 1], [4 / 5, 1, 1]),
            (["--schedule", "step", "--step-epochs", 2, "--gamma", 0.5], [1, 1, 0.5]),
            (["--schedule", "one-cycle"], [cosine(0.4 / 8.4), cosine(4.4 / 8.4), 1 / 25e4]),
            (["--accumulate", 3], [cosine(1 / 6), cosine(3 / 6), cosine(5 / 6)]),
        ]:
            with self.subTest(flags):
                rates = [epoch["lr"] for epoch in self.trained("--epochs", 3, *flags).records("epoch")]
                self.assert_close(rates, [0.001 * share for share in shares], 1e-4)

    def test_a_resume_keeps_the_schedule(self):
        first = self.trained("--max-steps", 3, "--augment", "crop")
        refused = self.start_training("--augment", "crop", "--resume", "--epochs", 3, out=first.path)
        self.fails(refused, "--schedule-epochs is 2 there, but 3 now")
        resumed = self.trained("--augment", "crop", "--resume", out=first.path)
        self.assert_same_run(resumed, self.trained("--augment", "crop", "--no-graph"))

    @cpu_only
    def test_clipping_and_smoothing(self):
        plain = ["--model", "cifar10_cnn", "--optimizer", "sgd", "--lr", 1, "--max-steps", 1]
        start, clipped = self.trained(*plain, "--epochs", 0), self.trained(*plain, "--clip-grad-norm", 0.01)
        self.assertAlmostEqual(math.dist(start.weights(), clipped.weights()), 0.01, delta=1e-5)
        half, whole = (self.trained(*plain, "--label-smoothing", share).losses()[0] for share in (0.5, 1))
        self.assertNotEqual(half, whole)
        self.assertAlmostEqual(half, (clipped.losses()[0] + whole) / 2, delta=1e-5)


class Recipes(ToolTest):
    EVERYTHING = ("--optimizer", "muon", "--ema", 0.7, "--class-weights", "1,2,3", "--keep-best",
                  "--test-views", "flip-shift",
                  "--augment", "alternating-flip,shift,jitter,erase,mixup,cutmix")  # fmt: skip

    @cpu_only
    def test_it_learns_with_them(self):
        for flags in (
            [
                "--optimizer",
                "rmsprop",
                "--lr",
                0.0005,
                "--class-weights",
                "balanced",
                "--augment",
                "flip,trivial,cutout=4",
            ],
            self.EVERYTHING,
        ):
            with self.subTest(flags):
                self.assertEqual(self.learned(*flags, "--epochs", 6).description()["result"]["accuracy"], 100)

    def test_they_are_captured_and_resume_to_the_same_bytes(self):
        first = self.trained(*self.EVERYTHING, "--max-steps", 7)
        resumed = self.trained(*self.EVERYTHING, "--resume", out=first.path)
        self.assert_same_run(resumed, self.trained(*self.EVERYTHING, "--no-graph"))
        (scored,) = self.output("eval", resumed.path, "--test-views", "flip-shift")
        self.assert_close([scored["loss"]], [resumed.description()["result"]["test_loss"]], 1e-3)

    @needs_mpi
    def test_they_dont_depend_on_the_ranks(self):
        flags = [*self.EVERYTHING, "--sync-batch-norm", "--optimizer", "sgd", "--epochs", 1, "--hold-mb", 0]
        two, one = self.trained(*flags, "--batch-size", 3, "--nproc", 2), self.trained(*flags)
        self.assert_close(two.losses(), one.losses(), 1e-3)
        self.assert_close(*([run.description()["result"]["test_loss"]] for run in (two, one)), 1e-3)

    @cpu_only
    def test_the_best_epoch_is_kept_and_patience_runs_out(self):
        flags = ["--schedule", "constant", "--lr", 0.2, "--epochs", 40]
        run = self.trained(*flags, "--keep-best", "--patience", 2)
        epochs = run.records("epoch")
        best = max(epochs, key=lambda epoch: (epoch["test_correct"], -epoch["test_loss"]))
        self.assertEqual(len(epochs), best["epoch"] + 2)
        self.assertIn(f"no epoch after epoch {best['epoch']} was better", run.stdout)
        described = run.description()
        self.assertTrue(described["finished"])
        for key in ("epoch", "step", "test_loss", "test_correct"):
            self.assertEqual(described["result"][key], best[key])
        weights = run.model_bytes()
        self.assertEqual(weights, self.trained(*flags, "--epochs", best["epoch"]).model_bytes())

        # The checkpoint has them too, and a resume with the same patience trains no further.
        (run.path / "model.safetensors").unlink()
        again = self.trained(*flags, "--keep-best", "--patience", 2, "--resume", out=run.path)
        self.assertEqual((again.model_bytes(), again.records("epoch")), (weights, epochs))
        longer = self.trained(*flags, "--keep-best", "--patience", 3, "--resume", out=run.path)
        self.assertGreater(len(longer.records("epoch")), len(epochs))


class FineTuning(ToolTest):
    def test_a_new_head_on_a_frozen_body(self):
        base, two = self.trained("--epochs", 1), ["--data", write_folder(self.new_path(), ["a", "b"])]
        only_scoring = self.start_training(*two, "--weights", base.path, "--epochs", 0)
        self.fails(only_scoring, "made for 3 classes", "has 2", "--new-head")

        def changed(*flags):
            after = tensors(self.trained("--weights", base.path, *flags))
            return {key for key, values in tensors(base).items() if values != after[key]}

        self.assertEqual(changed("--epochs", 0), set())
        self.assertEqual(changed("--epochs", 0, "--new-head"), {"fc.weight", "fc.bias"})
        self.assertEqual(changed("--freeze-body"), {"fc.weight", "fc.bias"})
        self.assertEqual(changed(*two, "--new-head", "--epochs", 1), set(tensors(base)))

    def tuned(self, base, *flags, out=None):
        """With no flags but the data and the weights, unless more are given."""
        out = out or self.new_path()
        given = ["--data", write_folder(self.root / "two", ["a", "b"]), "--weights", base.path]
        return self.succeeds(self.wick("train", *given, *flags, "--out", out, folder=out))

    @cpu_only
    def test_the_data_decides_what_no_flag_does(self):
        def chosen(*flags):
            return re.search("Choosing for 16 training pictures: (.*)", self.tuned(base, *flags).stdout)[1]

        base = self.trained("--epochs", 1)
        run = self.tuned(base)
        self.assertIn(CHOICES, run.stdout)
        self.assertEqual([run.description()["result"][key] for key in ("step", "accuracy")], [60, 100])
        self.assertEqual(chosen("--lr", 0.01, "-b", 4, "--epochs", 1), "--new-head")
        self.assertEqual(
            chosen("--freeze-body", "--epochs", 1, "-b", 16), "--new-head --lr=0.00071 --head-lr-factor=10"
        )
        self.assertNotIn("--new-head", self.trained("--weights", base.path).stdout)

    def test_the_body_thaws_and_a_resume_keeps_the_choices(self):
        def learned(run):
            start, now = tensors(base), tensors(run)
            return {key for key in start if key.endswith("weight") and start[key] != now[key]}

        base, flags = self.trained("--epochs", 1), ["--epochs", 5, "--freeze-epochs", 2]
        whole, half = self.tuned(base, *flags), self.tuned(base, *flags, "--max-steps", 3)
        self.assertEqual(learned(half), {"fc.weight"})
        self.assertEqual(learned(whole), {key for key in tensors(base) if key.endswith("weight")})
        shutil.rmtree(base.path)
        for more in (["--max-steps", 7], ["--epochs", 5]):
            self.succeeds(self.wick("train", "--resume", "--out", half.path, *more))
        self.assertTrue(half.model_bytes() == whole.model_bytes(), "the weights differ")

    @cpu_only
    def test_the_heads_rate_is_a_multiple(self):
        flags = ["--optimizer", "sgd", "--max-steps", 1]
        start = tensors(self.trained(*flags, "--epochs", 0))
        plain, fast = (tensors(self.trained(*flags, "--head-lr-factor", factor)) for factor in (1, 4))
        self.assertEqual({key for key in plain if plain[key] != fast[key]}, {"fc.weight", "fc.bias"})
        moved = [math.dist(start["fc.bias"], run["fc.bias"]) for run in (plain, fast)]
        self.assert_close([moved[1]], [4 * moved[0]], 1e-3)

    @cpu_only
    def test_a_wrapped_body_without_a_head_or_counts_loads(self):
        base, path = self.trained("--epochs", 1), self.new_path()
        _, stored = split_safetensors(base.path / "model.safetensors")
        kept = [tensor for tensor in stored if not tensor[0].startswith("fc.") and tensor[1] != "I64"]
        write_safetensors(path, [(f"module.{key}", *rest) for key, *rest in kept])
        self.fails(self.start_training("--weights", path, "--epochs", 0), "missing keys: fc.weight, fc.bias")
        loaded = tensors(self.trained("--weights", path, "--new-head", "--epochs", 0))
        self.assertEqual(
            [key for key, values in tensors(base).items() if values == loaded[key]], [key for key, *_ in kept]
        )

    @cpu_only
    def test_another_normalization_is_pointed_out(self):
        base = self.trained("--epochs", 0, "--mean", 0.25, "--std", 0.5)
        run = self.trained("--epochs", 0, "--weights", base.path, "--mean", 0.5)
        self.assertIn("mean 0.25 and std 0.5", run.stderr)


@cpu_only
class Mistakes(ToolTest):
    def test_wrong_flags(self):
        for flags, message in [
            (["--model", "vgg"], "one of mnist_net,"),
            (["--image-size", 8], "thin_net takes an --image-size of 19 to"),
            (["--model", "mnist_net", "--image-size", 32], "--image-size of 28"),
            (["--resize", 19], "can't be less than the image size"),
            (["--width", 1.5], "whole number"),
            (["--model", "resnet18", "--width", 2], "only thin_net, airbench94 and mobilenet_v2"),
            (["--mean", "0.1,0.2"], "one for each channel"),
            (["--augment", "blur"], "got 'blur'"),
            (["--augment", "flip=2"], "from 0 to 1"),
            (["--augment", "flip="], "from 0 to 1"),
            (["--augment", "flip,resized-crop"], "must come first"),
            (["--augment", "trivial=2"], "takes no amount"),
            (["--augment", "mixup,flip"], "can't have flip there: random_flip: it must come before mixup"),
            (["--class-weights", "1,heavy"], "got 'heavy'"),
            (["--nesterov"], "--optimizer sgd"),
            (["--gamma", 0.5], "--schedule step"),
            (["--schedule-epochs", 1], "beyond the schedule's end"),
            (["--warmup-epochs", 2], "no time for the schedule"),
            (["--freeze-body"], "need --weights"),
            (["--as-written"], "follows no script"),
        ]:
            with self.subTest(flags):
                self.assertFalse(self.fails(self.start_training(*flags), message, code=2).path.exists())

    def test_data_that_isnt_an_image_folder(self):
        self.fails(self.start_training("--data", self.data), "no class folders", "--dataset")
        self.fails(self.start_training("--data", "absent"), "absent isn't a folder")


if __name__ == "__main__":
    main()
