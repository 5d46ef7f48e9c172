"""Follows README.md and the guide in a fresh clone, and builds the project that fetches wick's source."""

import json
import re
import shutil
import struct

from consumer import CMAKE, PROGRAM, SOURCE, ConsumerTest, files_under
from files import split_safetensors, write_safetensors
from harness import main
from hub import TIMM, HubTest
from walkthrough import printed_as_shown, script_of

BUILDING = SOURCE / "docs/reference/building.md"


def pages():
    """The README, and then the guide's pages in its order."""
    readme = SOURCE / "README.md"
    guide = re.search(r"\*\*Guide:\*\*.*", readme.read_text())[0]
    return [readme, *(SOURCE / path for path in re.findall(r"\]\((.+?)\)", guide))]


class Readme(ConsumerTest, HubTest):
    def setUp(self):
        super().setUp()
        self.repository = self.committed_sources()

    def committed_sources(self):
        """A repository of the files that a commit of the working tree would have."""
        repository = self.new_path()
        listed = self.output_of("git", "-C", SOURCE, "ls-files", "-z", "-co", "--exclude-standard")
        for name in listed.split("\0"):
            if (SOURCE / name).is_file():
                (repository / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(SOURCE / name, repository / name)
        git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "All"]):
            self.output_of(*git, *words)
        return repository.as_uri()

    def publish_a_model_that_sees_espresso(self):
        bias = ("fc.bias", "F32", [3], struct.pack("<3f", 0, 1000, 0))
        others = [tensor for tensor in split_safetensors(self.weights)[1] if tensor[0] != "fc.bias"]
        write_safetensors(weights := self.new_path(), [*others, bias])
        config = TIMM | {"label_names": ["cup", "espresso", "saucer"]}
        self.files = {"config.json": json.dumps(config).encode(), "model.safetensors": weights.read_bytes()}

    def test_a_new_user_follows_the_readme_and_the_guide(self):
        clone, home = self.new_path(), self.new_path()
        self.output_of("git", "clone", self.repository, clone)
        self.publish_a_model_that_sees_espresso()
        script, shown = script_of(pages())
        # CI is running scripts/test now, which would also build whatever the other commands forget.
        script = re.sub(r"(?m)^scripts/test .*", "", script)
        # HOME stays, since ccache keeps its objects there.
        script = re.sub(r"~(?=/)|\$HOME", str(home), script)
        script = script.replace("coffee.png", f"{self.picture}")
        shown = [lines.replace("coffee.png", f"{self.picture}") for lines in shown]
        home.mkdir()
        environment = self.environment(CUDA_VISIBLE_DEVICES=-1)
        printed = self.output_of("bash", "-exc", script, cwd=clone, env=environment)

        printed_as_shown(self, printed, shown)
        self.assertGreater(int(re.search(r"(\d+)/10000 test images right", printed)[1]), 8000)
        houses = json.loads((home / "project/runs/houses/run.json").read_text())
        self.assertEqual(houses["ranks"], 2)
        self.assertLess(houses["result"]["test_metrics"]["error"], 0.1)
        resumed = json.loads((home / "project/runs/long/run.json").read_text())
        self.assertEqual((resumed["ranks"], resumed["result"]["epoch"]), (1, 4))
        self.assert_plain_cmake_builds_what_is_installed(clone, home / "wick")

    def assert_plain_cmake_builds_what_is_installed(self, clone, prefix):
        """The manual's other way to build starts without a cache or a program, but keeps the objects."""
        (command,) = re.findall(r"`(cmake -B build && .*?)`", BUILDING.read_text())
        (clone / "build/CMakeCache.txt").unlink()
        shutil.rmtree(clone / "build/bin")
        self.output_of("bash", "-ec", command, cwd=clone)
        self.output_of(CMAKE, "--install", clone / "build", "--prefix", other := self.new_path())
        self.assertEqual(files_under(other), files_under(prefix))
        self.assertLessEqual(
            {"wick", "libwick.a", "libwick-predict.so"}, {path.name for path in files_under(prefix)}
        )

    def test_a_project_fetches_wick_from_a_git_url(self):
        # ccache has the objects if wick's folders lie as in a clone, and the compiler runs in the inner one,
        # as it does under make.
        build = self.new_path()
        place = f'{self.repository} SOURCE_DIR "{build}/wick" BINARY_DIR "{build}/wick/build"'
        place += " PATCH_COMMAND mkdir -p build"
        (fetching,) = re.findall(r"(?s)```cmake\n(.*?)```", BUILDING.read_text())
        source = self.project(fetching.replace("<this repository's URL>", place), *PROGRAM)
        launcher = f"env;CCACHE_BASEDIR={build}/wick;ccache"
        cached = [f"-DCMAKE_{language}_COMPILER_LAUNCHER={launcher}" for language in ("CXX", "CUDA")]
        self.configure(source, "-GUnix Makefiles", "-DCMAKE_BUILD_TYPE=Release", *cached, build=build)
        self.build(build)
        self.assert_trains(build / "train")

        self.assertEqual([path.name for path in build.rglob("*.a")], ["libwick.a"])
        self.assertNotRegex(self.build(build, "--target", "help"), "wick-(mnist|tool|bench|test)")
        self.output_of(CMAKE, "--install", build, "--prefix", build / "installed")
        self.assertFalse((build / "installed").exists())


if __name__ == "__main__":
    main()
