"""A score is of pictures that the model hasn't trained on, and says what it is of."""

import json
import shutil
from pathlib import Path

from files import TEST_COUNT, Folder, read_safetensors
from harness import main, needs_mpi
from pictures import COLOURS, write_folder, write_picture
from tool import ToolTest

CIFAR = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


class TrainedPictures(ToolTest):
    def assert_scores_as(self, score, run):
        result = run.description()["result"]
        self.assertEqual(score["total"], result["test_total"])
        self.assert_close([score["loss"]], [result["test_loss"]])

    def test_a_changed_folder_keeps_them_out_of_the_test_set(self):
        data = shutil.copytree(self.pictures, self.new_path())
        run = self.trained("--data", data)
        for path in list(data.glob("*/*")):  # This reverses the order by which the seed splits.
            path.rename(path.with_name(f"a{9 - int(path.stem)}.png"))
        shutil.copy(data / "red/a3.png", data / "red/A.png")
        (score,) = self.output("eval", run.path, "--images", data)
        self.assertEqual(score["total"] + score["left_out"], 31)
        self.assertIn(score["left_out"], (24, 25))
        (data / "red/A.png").unlink()
        self.assert_scores_as(self.output("eval", run.path)[0], run)

        more = self.trained("--data", data, "--weights", run.path, "--epochs", 0, "--split-seed", 3)
        self.assert_scores_as(self.output("eval", run.path)[0], more)

    def test_a_run_remembers_those_of_its_first_weights_across_a_resume(self):
        base, other = self.trained(), write_folder(self.new_path())
        half = self.trained("--data", other, "--weights", base.path, "--max-steps", 3)
        shutil.rmtree(base.path)
        self.trained("--data", other, "--resume", out=half.path)
        text = self.succeeds(self.wick("eval", half.path, "--images", self.pictures)).stdout
        self.assertRegex(text, r"Left out 24 test pictures that the model trains on\n.*/6  right")

    def test_copies_in_a_test_folder_are_left_out_and_counted(self):
        root = self.new_path()
        shutil.copytree(write_folder(root / "train", count=4), root / "test")
        self.fails(self.start_training("--data", root), "nothing to score", "12 test pictures")
        write_picture(root / "test/red/new.png", COLOURS["red"])
        run = self.trained("--data", root)
        self.assertEqual(run.description()["result"]["test_total"], 1)
        self.assertEqual(
            run.description()["data_notes"], ["Left out 12 test pictures that the model trains on"]
        )
        self.assert_scores_as(self.output("eval", run.path)[0], run)

    def test_a_failed_successor_doesnt_change_the_split(self):
        run = self.trained()
        before = self.output("eval", run.path)
        wild = ["--optimizer", "sgd", "--lr", 1e30, "--split-seed", 1, "--test-share", 0.1, "--overwrite"]
        self.fails(self.start_training(*wild, out=run.path), "diverged")
        self.assertEqual(self.output("eval", run.path), before)


class Validation(ToolTest):
    def setUp(self):
        self.splits = self.new_path()
        for split, count in (("train", 8), ("valid", 3), ("test", 2)):
            write_folder(self.splits / split, count=count)
        self.flags = ["--data", self.splits, "--keep-best", "--ema", 0.5, "--lr", 0.2, "--epochs", 4]

    def test_it_chooses_the_epoch_and_the_test_set_is_scored_at_the_end(self):
        run = self.trained(*self.flags)
        self.assertIn("validation loss", run.stdout)
        epochs, result = run.records("epoch"), run.description()["result"]
        self.assertEqual([epoch["test_total"] for epoch in epochs], [9] * 4)
        best = max(epochs, key=lambda epoch: (epoch["test_correct"], -epoch["test_loss"]))
        self.assertEqual((result["epoch"], result["test_total"]), (best["epoch"], 6))
        self.assert_close([self.output("eval", run.path)[0]["loss"]], [result["test_loss"]])

        half = self.trained(*self.flags, "--max-steps", 6)
        resumed = self.trained(*self.flags, "--resume", out=half.path)
        self.assertEqual(resumed.description()["result"], result)

    @needs_mpi
    def test_on_two_ranks(self):
        run = self.trained(*self.flags, "--nproc", 2, "--batch-size", 3)
        self.assert_close(
            [self.output("eval", run.path)[0]["loss"]], [run.description()["result"]["test_loss"]]
        )


class PublishedSets(ToolTest):
    def setUp(self):
        self.cifar = ["--dataset", "cifar10", "--data", self.data]

    def knowing(self, names):
        root = self.new_path()
        for name in names:
            for number in range(2):
                write_picture(root / name / f"{number}.png", COLOURS["red"], f"{name}{number}")
        return self.trained("--data", root, "--epochs", 0)

    def test_other_names_are_not_paired_by_their_order(self):
        run = self.knowing(["plane", "car", *CIFAR[2:]])
        self.fails(self.wick("eval", run.path, *self.cifar), '"airplane", "automobile"', "--classes")
        self.fails(self.start_training("--weights", run.path, *self.cifar, "--epochs", 0), "another order")

    def test_the_same_names_are_paired_in_any_order(self):
        run = self.knowing(["aardvark", *CIFAR])
        (score,) = self.output("eval", run.path, *self.cifar)
        self.assertEqual(score["classes"][0], {"class": "aardvark", "correct": 0, "total": 0})
        again = self.trained("--weights", run.path, *self.cifar, "--epochs", 0)
        self.assert_close([again.description()["result"]["test_loss"]], [score["loss"]])

    def test_a_part_of_a_set_is_called_one(self):
        part = f"{TEST_COUNT} of CIFAR-10's 10,000 test images"
        run = self.trained(*self.cifar, "--epochs", 0)
        self.assertRegex(run.stdout, rf"(?s)Using {part}.*Finished with [^\n]*, on {part}")
        self.assertIn(f"Using {part}", run.description()["data_notes"])
        self.assertIn(part, self.succeeds(self.wick("eval", run.path)).stdout)


class SecondRelease(ToolTest):
    """The `wick train` of commit 21a073c wrote this run, and the score of the same run left alone. Its table
    has the labels 1, 1.0 and NA, its pictures have copies and alpha, and it gave SGD no rate."""

    def setUp(self):
        self.copy = shutil.copytree(Path(__file__).with_name("second_release"), self.new_path())
        self.stored, self.photos = Folder(self.copy / "run"), self.copy / "photos"

    def test_it_scores_and_resumes_as_it_did(self):
        (score,) = self.output("eval", self.stored.path, "--data", self.photos)
        self.assert_close([score["loss"]], [self.stored.description()["result"]["test_loss"]], 1e-4)
        self.assertEqual([each["class"] for each in score["classes"]], ["1", "1.0", "NA"])
        self.assertIn("The score is too high", score["notes"][0])
        for steps in (3, 4):  # The second resume reads a checkpoint of this release.
            flags = ["--resume", "--out", self.stored.path, "--data", self.photos, "--max-steps", steps]
            self.succeeds(self.wick("train", *flags))
        whole = json.loads((self.copy / "whole.json").read_text())
        self.assert_close([self.stored.description()["result"]["test_loss"]], [whole["test_loss"]], 1e-4)
        self.assertNotIn("reading", read_safetensors(self.stored.path / "model.safetensors")[0])

    def test_the_layout_guess_still_reads_its_folder(self):
        record = self.stored.description()
        record["command"] += ["--layout", "guess"]
        record["settings"]["layout"] = "guess"
        (self.stored.path / "run.json").write_text(json.dumps(record))
        self.test_it_scores_and_resumes_as_it_did()

    def test_its_training_pictures_are_found_again_or_else_it_is_refused(self):
        (score,) = self.output("eval", "run", "--images", "photos", cwd=self.copy)
        self.assertEqual((score["total"], score["left_out"]), (1, 7))
        (self.photos / "0.png").unlink()
        for words in (["eval", "run"], ["train", "--weights", "run", "--data", "photos", "--out", "more"]):
            self.fails(self.wick(*words, cwd=self.copy), "training set has changed")


if __name__ == "__main__":
    main()
