"""No command loses a run's weights, and a run goes on from what it has stored."""

import json
import os
import random
import re
import shutil
import time
from pathlib import Path

from files import Folder, read_safetensors
from harness import BIN, main, needs_mpi
from pictures import write_folder
from tool import ToolTest

KILLS = int(os.getenv("WICK_TEST_KILLS", "12"))


class Replacing(ToolTest):
    def test_a_resume_without_checkpoints_is_refused(self):
        run = self.trained()
        before = run.model_bytes(), run.records()
        for path in run.path.glob("checkpoint*"):
            path.unlink()
        self.fails(self.start_training("--resume", out=run.path), "no checkpoint", "--weights")
        self.assertEqual((run.model_bytes(), run.records()), before)

    def test_a_diverged_successor_leaves_the_old_run_and_says_why(self):
        root = self.new_path()
        run = self.trained(out=root / "a")
        self.trained(out=root / "b")
        weights, records = run.model_bytes(), run.records()
        wild = ["--optimizer", "sgd", "--lr", 1e30, "--weights", run.path, "--overwrite"]
        self.fails(self.start_training(*wild, out=run.path), "diverged")
        self.assertEqual(run.model_bytes(), weights)
        self.assertEqual(Folder(run.path / "before-overwrite/1").records(), records)

        self.assertIn("has diverged", run.description()["failure"])
        listed = self.succeeds(self.spawn([BIN / "wick", "runs", root])).stdout
        self.assertRegex(listed, rf"(?s)finished.*diverged +wick train.*{run.path}: training has diverged")
        self.assertNotIn("before-overwrite", listed)
        with (run.path / "metrics.jsonl").open("w") as file:
            print('{"event":"step","epoch":1,"step":1,"loss":5e15,"elapsed":1}', file=file)
        self.succeeds(self.wick("report", root, "--curves-only", "--out", root / "r.html"))
        page = (root / "r.html").read_text()
        self.assertIn("training has diverged", page)
        self.assertLess(max(map(float, re.findall(r'text-anchor="end">([^<%]+)<', page))), 20)

        self.trained("--overwrite", "--seed", 1, out=run.path)
        self.assertFalse((run.path / "before-overwrite").exists())
        self.assertIsNone(run.description()["failure"])

    def test_private_files_stay_private(self):
        out = self.train("tiny", "--epochs", 1).path
        for path in out.iterdir():
            path.chmod(0o600)
        for flag in ("--resume", "--overwrite"):
            self.train("tiny", flag, out=out, umask=0o022)
            self.assertEqual({path.stat().st_mode & 0o777 for path in out.iterdir()}, {0o600}, flag)

    def test_killed_at_any_moment_of_overwriting(self):
        old = self.train("tiny", "--epochs", 1)
        began = time.monotonic()
        new = self.start("tiny", "--epochs", 1, "--seed", 1)
        new.wait_until(new.path.exists, 0)
        writing = time.monotonic()
        self.succeeds(new)
        ended, draw, seen = time.monotonic(), random.Random(0), []
        for _ in range(KILLS):
            out = shutil.copytree(old.path, self.new_path())
            run = self.start("tiny", "--epochs", 1, "--seed", 1, "--overwrite", out=out)
            if draw.random() < 0.2:
                time.sleep(draw.uniform(0, writing - began))
            else:  # Most kills come after its first change to the folder.
                while run.child.poll() is None and not (out / "before-overwrite").exists():
                    time.sleep(0)
                time.sleep(draw.random() ** 3 * (ended - writing))
            run.child.kill()
            run.wait()
            self.assertIn(run.model_bytes(), (old.model_bytes(), new.model_bytes()))
            seen.append("old" if run.model_bytes() == old.model_bytes() else "new")
        print(f"{seen.count('old')} kills left the old weights, and {seen.count('new')} the new")


class GoingOn(ToolTest):
    def resumed(self, out, *flags, **options):
        return self.succeeds(self.wick("train", "--resume", "--out", out, *flags, folder=out, **options))

    def test_resume_needs_only_the_folder(self):
        flags = ["--augment", "flip,crop", "--lr", 0.01, "--nesterov", "--optimizer", "sgd", "--tag", "a=b,c"]
        half = self.trained(*flags, "--max-steps", 3, "--data", self.pictures.name)
        self.resumed(half.path, "--max-steps", 5, "--log-interval", 1, cwd="/")
        whole = self.resumed(half.path, "--epochs", 2, "--log-interval", 1)
        self.assert_same_run(whole, self.trained(*flags))
        self.assertEqual(whole.description()["tags"], {"a": "b,c"})

    def test_a_run_that_max_steps_ended_stays_as_it_is(self):
        run = self.trained("--max-steps", 3)
        copy = Folder(shutil.copytree(run.path, self.new_path()))
        for _ in range(2):
            self.assert_same_run(self.resumed(run.path), copy)

    def test_edited_records_are_kept_whole(self):
        def saved(record):
            return json.dumps(record | {"step": float(record["step"]), "note": "mine"}) + "\n"

        whole, half = self.trained(), self.trained("--max-steps", 6)
        path = half.path / "metrics.jsonl"
        path.write_text("".join(map(saved, half.records())) + '{"event":"st')
        records = self.trained("--resume", out=half.path).timeless_records()
        self.assertEqual([record.pop("note", None) for record in records], ["mine"] * 7 + [None] * 3)
        self.assertEqual(records, whole.timeless_records())

    def test_an_edited_description_is_read_or_else_named(self):
        run = self.trained("--max-steps", 3)
        path, score = run.path / "run.json", self.output("eval", run.path)
        path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))
        self.assertEqual(self.output("eval", run.path), score)
        path.write_text(json.dumps(run.description() | {"ranks": "1"}))
        self.fails(self.wick("train", "--resume", "--out", run.path), path, '"ranks"', "flags again")

    def test_a_sweep_too(self):
        out = self.trained("--lr", "0.01,0.02", "--max-steps", 3).path
        self.resumed(out, "--epochs", 2)
        self.assertEqual([Folder(path).description()["result"]["step"] for path in out.iterdir()], [8, 8])

    @needs_mpi
    def test_other_ranks_keep_the_global_batch(self):
        out = self.trained("--max-steps", 3).path
        self.assertEqual(
            self.resumed(out, "--max-steps", 4, ranks=2).description()["settings"]["batch_size"], 3
        )

    def test_another_amount_of_memory(self):
        whole = self.trained()
        for first, then in ((0, 100), (100, 0)):
            out = self.trained("--hold-mb", first, "--max-steps", 3).path
            self.assert_same_run(self.trained("--hold-mb", then, "--resume", out=out), whole)

    def test_weights_bring_their_model_size_and_classes(self):
        run = self.learned("--mean", 0.3, "--resize", 36)

        def from_run(data):
            out = self.new_path()
            return self.wick(
                "train", "--weights", run.path, "--data", data, "--epochs", 0, "--out", out, folder=out
            )

        self.assertEqual(self.succeeds(from_run(self.pictures)).model_bytes(), run.model_bytes())
        some = shutil.copytree(self.pictures, self.new_path(), ignore=shutil.ignore_patterns("blue"))
        self.assertEqual(self.succeeds(from_run(some)).description()["result"]["accuracy"], 100)
        renamed = self.succeeds(from_run(write_folder(self.new_path(), ("blue", "green", "rose"))))
        self.assertIn("Only in the weights: red. Only in the data: rose", renamed.stderr)
        self.fails(
            from_run(write_folder(self.new_path(), ("blue", "lime"))), "--new-head", "green, red", "lime"
        )

    def test_a_run_on_jpegs_of_the_first_release(self):
        # The `wick train` of commit 3cb739c wrote this run, and the score of the same run left alone.
        root = shutil.copytree(Path(__file__).with_name("first_release") / "jpegs", self.new_path())
        run = Folder(root / "run")
        before = run.description()["result"]
        (score,) = self.output("eval", run.path, "--data", root / "photos")
        self.assertAlmostEqual(score["loss"], before["test_loss"], delta=1e-5)

        for steps in (6, 8):  # The second resume reads a checkpoint of this release.
            self.resumed(run.path, "--data", root / "photos", "--max-steps", steps)
        whole = json.loads((root / "whole.json").read_text())
        self.assertAlmostEqual(run.description()["result"]["test_loss"], whole["test_loss"], delta=1e-4)
        self.assertFalse({"libjpeg", "upright"} & read_safetensors(run.path / "model.safetensors")[0].keys())


if __name__ == "__main__":
    main()
