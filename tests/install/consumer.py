"""What the tests of other projects' builds share."""

import json
import os
from pathlib import Path

from harness import AppTest

SOURCE = Path(__file__).resolve().parents[2]
CMAKE = Path(os.environ["WICK_CMAKE"])
HAS_CUDA = os.environ["WICK_TEST_CUDA"] == "1"

PROGRAM = ["add_executable(train main.cpp)", "target_link_libraries(train PRIVATE wick::wick)"]


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()}


class ConsumerTest(AppTest):
    def output_of(self, *words, **options):
        process = self.spawn(words, **options)
        self.assertEqual(process.wait(None), 0, process)
        return process.stdout

    def project(self, *lines):
        """A project in C++ alone. Its main.cpp is the example that trains."""
        folder = self.new_path()
        folder.mkdir()
        (folder / "main.cpp").write_text((SOURCE / "apps/examples/training_loop.cpp").read_text())
        heading = ["cmake_minimum_required(VERSION 3.25)", "project(consumer CXX)"]
        (folder / "CMakeLists.txt").write_text("\n".join([*heading, *lines, ""]))
        return folder

    def configure(self, source, *options, build=None):
        build = build or self.new_path()
        self.output_of(CMAKE, "-S", source, "-B", build, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options)
        return build

    def build(self, folder, *options):
        return self.output_of(CMAKE, "--build", folder, "--parallel", os.cpu_count(), *options)

    def compile_command(self, build, name):
        commands = json.loads((build / "compile_commands.json").read_text())
        return next(entry["command"] for entry in commands if entry["file"].endswith(name))

    def assert_trains(self, program):
        self.assertIn("epoch 2: 100% correct", self.output_of(program, self.data, f"{self.new_path()}.pt"))
