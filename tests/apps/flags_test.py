"""The scripts' flags, and that every flag is tested."""

import re
from pathlib import Path

from harness import APPS, BIN, AppTest, main


class Flags(AppTest):
    def test_each_scripts_flags_reach_the_settings(self):
        for app, flags in {
            "mnist": {
                "batch-size": 3,
                "test-batch-size": 5,
                "epochs": 1,
                "lr": 0.5,
                "gamma": 0.1,
                "no-cuda": True,
                "dry-run": True,
                "seed": 7,
                "log-interval": 1,
                "use_ddp": 0,
                "accumulate_grad_batches": 3,
            },
            "cifar10-thinnet": {
                "cudnn_benchmark": True,
                "amp": True,
                "workers": 8,
                "batch_size": 12,
                "momentum": 0.5,
                "download": True,
            },
        }.items():
            words = [f"--{name}" if value is True else f"--{name}={value}" for name, value in flags.items()]
            settings = self.train(app, *words).description()["settings"]
            self.assertEqual({name: settings[name.replace("-", "_")] for name in flags}, flags)
        for spelling in ("-j", "--num_workers"):
            self.assertEqual(self.train("tiny", spelling, 16).description()["settings"]["workers"], 16)

    def test_every_flag_is_in_a_test(self):
        tests = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py")).replace("_", "-")
        commands = re.findall(r"\n  (\w+)  ", self.succeeds(self.spawn([BIN / "wick", "--help"])).stdout)
        self.assertEqual(len(commands), 11)
        for program in [[BIN / f"wick-{app}"] for app in APPS] + [[BIN / "wick", name] for name in commands]:
            usage = self.succeeds(self.spawn([*program, "--help"])).stdout
            flags = re.findall(r"^ +(?:-\w, *)?(--[\w-]+)", usage, re.MULTILINE)
            self.assertGreater(len(flags), 2)
            self.assertEqual([flag for flag in flags if not re.search(rf'"{flag}["=]', tests)], [])


if __name__ == "__main__":
    main()
