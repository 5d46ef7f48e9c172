"""wick.train, beside the tool."""

import contextlib
import fcntl
import io
import os
import signal
import sys
from unittest import mock

import wick
from files import Folder
from harness import ENVIRONMENT, main
from tool import ToolTest
from user_script import command_for

SMALL = {"model": "thin_net", "width": 2, "image_size": 20, "batch_size": 6, "epochs": 2, "log_interval": 1}


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Training(ToolTest):
    def setUp(self):
        self.enterContext(mock.patch.dict(os.environ, ENVIRONMENT | {"TERM": "xterm"}))
        self.enterContext(contextlib.chdir(self.root))
        self.errors = self.enterContext(contextlib.redirect_stderr(io.StringIO()))

    def settings(self, **more):
        return SMALL | {"data": str(self.pictures), "device": "cpu"} | more

    def run_with(self, stream=None, **more):
        with contextlib.redirect_stdout(stream or io.StringIO()):
            return wick.train(**self.settings(**more))

    def start_long_run(self, **more):
        out = self.new_path()
        settings = self.settings(out=str(out), epochs=100_000, schedule="constant", **more)
        code = f"print('Finished:', wick.train(**{settings}).finished)"
        process = self.spawn(command_for(code), out, start_new_session=True)
        process.wait_for_steps(2)
        return process

    def test_it_gives_the_tools_run(self):
        run = self.run_with(
            lr=0.01, optimizer="sgd", nesterov=True, keep_best=False, seed=None, mean=(0.5, 0.4, 0.3),
            augment=["flip", "rotate=5"], tag={"who": "a b=c", "trial": 1}, download=False, dropout=False,
        )  # fmt: skip
        flags = ["--lr", 0.01, "--optimizer", "sgd", "--nesterov", "--mean", "0.5,0.4,0.3", "--no-dropout"]
        expected = self.trained(*flags, "--augment", "flip,rotate=5", "--no-download")
        self.assert_same_run(Folder(run.folder), expected)
        self.assertEqual(run.folder.parent, self.root / "runs")
        self.assertEqual(
            run.record["settings"] | {"out": None}, expected.description()["settings"] | {"out": None}
        )
        self.assertEqual(run.record["tags"], {"who": "a b=c", "trial": "1"})
        self.assertEqual((run.finished, run.accuracy), (True, expected.description()["result"]["accuracy"]))
        self.assertEqual(run.metrics, Folder(run.folder).records())
        self.assertEqual(wick.load(run).classes, ["blue", "green", "red"])

    def test_a_sweep_gives_all_its_runs(self):
        run = self.run_with(lr=[0.1, 0.01], epochs=1, out=self.root / "-my caf\udce9, [1]")
        self.assertEqual([each.record["settings"]["lr"] for each in run.sweep], [0.1, 0.01])
        self.assertIs(run.sweep[-1], run)

    def test_progress_suits_a_file_a_terminal_and_a_notebook(self):
        file, terminal, notebook = io.StringIO(), Terminal(), io.StringIO()
        self.run_with(file)
        self.run_with(terminal)
        with mock.patch.dict(sys.modules, ipykernel=object()):
            self.run_with(notebook)
        self.assertEqual(file.getvalue().count("left\n"), 8)
        self.assertNotRegex(file.getvalue(), "[\r\x1b]")
        self.assertRegex(terminal.getvalue(), r"\r\x1b.*Epoch 1/2 \[#+\.*\]")
        self.assertNotRegex(notebook.getvalue(), "\x1b|left *\n")
        for stream in (file, terminal, notebook):
            self.assertIn("Finished with", stream.getvalue())

    def test_failures_raise_the_tools_message(self):
        used = self.run_with(epochs=0).folder
        for settings, error, text in [
            ({"epoks": 1}, ValueError, "--epoks"),
            ({"nesterow": False}, ValueError, "--nesterow"),
            ({"epochs": 1.5}, ValueError, "--epochs takes a whole number"),
            ({"epochs": True}, ValueError, "but got 'true'"),
            ({"out": ""}, ValueError, "--out takes a value"),
            ({"data": self.root / "absent"}, wick.Error, "absent"),
            ({"out": used}, wick.Error, "already holds a run"),
        ]:
            with self.subTest(text), self.assertRaisesRegex(error, text):
                self.run_with(**settings)

    def test_ctrl_c_returns_a_run_that_resumes(self):
        # A terminal signals the whole group, and `kill` only Python.
        for send, more in [(os.killpg, {}), (os.kill, {}), (os.killpg, {"nproc": 2})]:
            with self.subTest(send=send, **more):
                process = self.start_long_run(**more)
                send(process.child.pid, signal.SIGINT)
                self.assertRegex(self.succeeds(process).stdout, "Stopped after step .*\nFinished: False\n$")
                steps = process.steps_so_far() + 2
                with contextlib.redirect_stdout(io.StringIO()):
                    run = wick.train(out=wick.Run(process.path), resume=True, max_steps=steps, **more)
                whole = self.run_with(epochs=100_000, schedule="constant", max_steps=steps, **more)
                self.assertTrue(Folder(run.folder).model_bytes() == Folder(whole.folder).model_bytes())

    def test_training_stops_with_a_checkpoint_if_python_is_killed(self):
        process = self.start_long_run()
        process.child.kill()
        folder = os.open(process.path, os.O_RDONLY)
        self.addCleanup(os.close, folder)
        signal.alarm(60)
        fcntl.flock(folder, fcntl.LOCK_EX)  # The run holds this lock until it ends.
        signal.alarm(0)
        self.assertEqual(int(process.checkpoint()["progress.step"]), process.steps_so_far())


if __name__ == "__main__":
    main()
