"""What the trainer does for an app of one's own: it takes its data set, and gives its process back."""

import signal

from harness import AppTest, main, needs_mpi


class OwnData(AppTest):
    def test_it_trains_as_the_same_published_set_does(self):
        published = self.train("tiny")
        for kind in ("tensors", "held", "streamed"):
            with self.subTest(kind):
                own = self.train("tiny", "--own-data", kind)
                self.assertEqual(own.timeless_records(), published.timeless_records())
                self.assertEqual(own.weights(), published.weights())
                self.assertIsNone(own.description()["settings"]["dataset"])

    @needs_mpi
    def test_a_job_resumes_on_it(self):
        flags = ["--own-data", "streamed"]
        out = self.train("tiny", *flags, "--max-steps", 2, ranks=2).path
        resumed = self.train("tiny", *flags, "--resume", out=out, ranks=2)
        self.assertEqual(resumed.weights(), self.train("tiny", ranks=2).weights())

    @needs_mpi
    def test_a_job_reports_its_failure_once(self):
        self.fails(self.start("tiny", "--own-data", "failing", ranks=2), "vector")
        self.fails(self.start("tiny", "--own-data", "held", "--data", "absent", ranks=2), "not in absent")

    def test_mistakes_show_before_anything_is_written(self):
        for flags, message, code in [
            (["--own-data", "other-size"], "are [3, 32, 32], but the test images are [3, 16, 32]", 1),
            (["--own-data", "other-classes"], 'the test set\'s class 0 is "airplane"', 1),
            (["--own-data", "held", "--dataset", "mnist"], "--dataset can't be used", 2),
            (["--flaw", "model"], "has no model", 2),
            (["--flaw", "head"], "doesn't name its head", 2),
            (["--flaw", "accumulate"], "at least 1", 2),
            (["--flaw", "schedulers"], "both a scheduler and a step_scheduler", 2),
            (["--flaw", "data"], "name a --dataset", 2),
            (["--flaw", "pattern"], 'the recipe\'s pattern "{los}"', 2),
        ]:
            with self.subTest(flags):
                self.assertFalse(self.fails(self.start("tiny", *flags), message, code=code).path.exists())


class Program(AppTest):
    def test_a_name_with_a_space_swallows_no_flag(self):
        link, out = self.root / "tiny app", self.new_path()
        program, *flags = self.command("tiny", out=out)
        link.symlink_to(program)
        self.assertEqual(self.succeeds(self.spawn([link, *flags], out)).description()["app"], "tiny app")

    def test_its_own_flag_replaces_a_common_one_with_all_its_names(self):
        self.fails(self.start("tiny", "--output-dir", "elsewhere"), "'--output-dir' isn't one", code=2)

    def test_the_hosts_signal_handlers_come_back(self):
        interrupted = self.start("tiny", "--epochs", 10**6)
        interrupted.wait_for_steps(1)
        interrupted.child.send_signal(signal.SIGINT)
        for run in (
            self.succeeds(interrupted),
            self.train("tiny"),
            self.fails(self.start("tiny", "--trap", 1), "trap"),
            self.fails(self.start("tiny", "--epocs"), "--epocs", code=2),
        ):
            self.assertEqual(run.stdout.count("is the host's again"), 4, run)


if __name__ == "__main__":
    main()
