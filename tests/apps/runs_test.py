"""run.json, and `wick runs`."""

import json
import os
import shutil
import subprocess
import unittest

from harness import BIN, AppTest, main


class Runs(AppTest):
    def table(self, *flags):
        return self.succeeds(self.spawn([BIN / "wick", "runs", *flags]))

    @unittest.skipUnless(shutil.which("git"), "it needs git")
    def test_a_run_describes_itself(self):
        repository = self.new_path()
        repository.mkdir()
        author = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        git = ["git", "-C", repository, *author]
        subprocess.run([*git, "init", "--quiet"], check=True)
        subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", "Start"], check=True)
        commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

        odd = 'a=b,{lr}"\n\033[2J'
        run = self.train("tiny", "--tag", f"odd={odd}", "--tag", os.fsdecode(b"latin=\xe9"), cwd=repository)
        record, epoch = run.description(), run.records("epoch")[-1]
        self.assertEqual(record["command"][:-1], run.words[:-1])
        self.assertEqual(record["tags"], {"odd": odd, "latin": "\ufffd"})
        self.assertEqual(
            [record[key] for key in ("git_commit", "ranks", "device", "finished")], [commit, 1, "cpu", True]
        )
        self.assertEqual(record["result"]["accuracy"], 10 * epoch["test_correct"])
        self.assertEqual(record["model"]["parameters"], 196 + 8 + 650)
        self.assertIn("BatchNorm", record["model"]["summary"])
        self.assertIn("lr=0.05", record["optimizer"])
        self.assertEqual((record["settings"]["limit_train"], record["settings"]["max_steps"]), (24, None))
        self.assertIn(
            record["versions"]["wick"], self.succeeds(self.spawn([BIN / "wick", "--version"])).stdout
        )

        _, row = self.table(run.path).stdout.splitlines()
        self.assertIn(r'odd=a=b,{lr}"\x0a\x1b[2J', row)

    def test_the_table_sorts_and_filters(self):
        record, root = self.train("tiny").description(), self.new_path()
        for name, correct, commit, tags in [
            ("low", 2, "abc1", {"a": "1"}),
            ("sweep/high", 9, "abd2", {"a": "1", "b": "2"}),
            ("middle", 5, None, {"a": "2"}),
            ("young", None, "abc1", {}),
        ]:
            result = correct and record["result"] | {"test_correct": correct}
            (root / name).mkdir(parents=True)
            (root / name / "run.json").write_text(
                json.dumps(record | {"result": result, "git_commit": commit, "tags": tags})
            )
        (root / "run.json").write_text("{")

        def names(*flags):
            return [
                row.split()[5].rpartition("/")[2] for row in self.table(root, *flags).stdout.splitlines()[1:]
            ]

        self.assertEqual(names(), ["high", "middle", "low", "young"])
        self.assertEqual(names("--tag", "a=1"), ["high", "low"])
        self.assertEqual(names("--tag", "a=1", "--tag", "b=2"), ["high"])
        self.assertEqual(names("--commit", "abc"), ["low", "young"])
        self.assertEqual(names("--min-result", 50), ["high", "middle"])
        self.assertEqual(names("--max-result", 50), ["middle", "low"])
        table = self.table(root)
        self.assertRegex(table.stdout, r"\n90.00% +2 +finished +wick-tiny +abd2 ")
        self.assertIn(f"{root}/run.json", table.stderr)

    def test_mistakes(self):
        self.fails(self.spawn([BIN / "wick", "runs", "absent"]), "absent isn't a folder")
        self.fails(self.spawn([BIN / "wick", "runs", "--min-result", 101]), "--min-result", code=2)
        self.fails(self.spawn([BIN / "wick", "walk"]), "'walk'", code=2)
        self.fails(self.spawn([BIN / "wick"]), "name a command", code=2)


if __name__ == "__main__":
    main()
