"""Runs scripts/gpu-check against mock programs, to see that its verdicts follow theirs."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/gpu-check"

MNIST = """while [ "$1" != --out ]; do shift; done
mkdir "$2"
echo '{"event": "epoch", "test_correct": %d, "test_total": 100, "train_seconds": 1}' >"$2/metrics.jsonl"
"""

BENCHMARKS = """fast/float32/iterations:10/manual_time    50.5 us   900 us   10 GB/s=2.9k ceiling%=97.5
small/float32/iterations:10/manual_time   3.00 us   900 us   10 GB/s=9 ceiling%=300.1m
slow/float32/iterations:10/manual_time    90.0 us   900 us   10 GB/s=1.2k ceiling%=40.2 x_cuDNN=1.1
"""


class GpuCheckTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="gpu check "))
        self.addCleanup(shutil.rmtree, self.folder)
        self.bin = self.folder / "bin"
        self.bin.mkdir()
        self.mock("nvidia-smi", "echo A mock, 9.0")
        self.mock("compute-sanitizer", '[ "$WICK_NO_CACHE" = 1 ]')
        self.mock("wick-mnist", MNIST % 90)
        self.mock("wick-test-kernels", "true")
        self.mock("wick-bench", "true")
        self.mock("wick-cifar10-speedrun", 'echo 10% right; echo "By the race\'s rules, it took 7 s"')
        self.mock("wick-gpt2", "for speed in 9 9 500000 500000; do echo Step 1: $speed tokens/s; done")

    def mock(self, name, body):
        (self.bin / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.bin / name).chmod(0o755)

    def run_script(self, *arguments, script=SCRIPT):
        environment = os.environ | {"PATH": f"{self.bin}:{os.environ['PATH']}", "PYTHONPATH": str(self.bin)}
        # Without its site packages, no Python has PyTorch.
        command = [sys.executable, "-B", "-S", script, *arguments]
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)

    def report(self, status, *arguments):
        result = self.run_script("--bin", self.bin, *arguments)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        report = (self.folder / "gpu-check.txt").read_text()
        self.assertIn("check: passed" if status == 0 else "check: NOT PASSED", report)
        return report

    def test_passes_when_all_steps_do(self):
        report = self.report(0)
        self.assertRegex(report, "passed .* racecheck of wick-test-kernels")
        self.assertRegex(report, "skipped .* has no torch")
        self.assertRegex(
            report, "passed .* speedrun in wick, on synthetic images.*\n +By the race's rules, it took 7 s\n"
        )
        self.assertRegex(report, "skipped .* speedrun in PyTorch")
        self.assertRegex(
            report, "passed .* GPT-2 124M in wick.*\n +500,000 tokens/s.*\n +A model, not a measurement"
        )
        # A ring of eight sends 7/4 of the 124,439,808 floats.
        self.assertRegex(report, " 8 GPUs, +871 MB a step: +4.0M tokens/s")
        self.assertRegex(report, "skipped .* GPT-2 124M in PyTorch")

    def test_goes_on_past_a_failure(self):
        self.mock("wick-test-core", "echo the reason; exit 3")
        report = self.report(1)
        self.assertRegex(report, "FAILED .* wick-test-core: exit status 3")
        self.assertIn("the reason", report)
        self.assertRegex(report, "passed .* memcheck of wick-test-kernels")

    def test_stops_a_hang(self):
        self.mock("wick-bench", "sleep 1000")
        self.assertRegex(self.report(1, "--seconds", "2"), "(unfinished|not run) .* benchmarks")

    def test_the_verdict_the_ratios_and_the_slowest_kernels_are_written_before_the_time_runs_out(self):
        for package in ("torch", "torchvision"):
            (self.bin / f"{package}.py").touch()
        scripts = self.folder / "scripts"
        shutil.copytree(SCRIPT.parent, scripts)
        (scripts / "pytorch/compare.py").write_text(
            "import sys; print(sys.argv[-1] + ': 1 ms a step,', sys.argv[-2])"
        )
        self.mock("wick-bench", f"cat <<END\n{BENCHMARKS}END\nsleep 1000")
        self.run_script("--bin", self.bin, "--seconds", "8", script=scripts / "gpu-check")
        summary = (self.folder / "gpu-check.txt").read_text().split("\n\n")[1]
        self.assertRegex(
            summary,
            r"(?s)passed [^\n]* wick-test-kernels.*mnist: 1 ms a step, graph.*mobilenet: 1 ms a step, graph"
            r".*unfinished[^\n]*\n +slow/float32: 90 us, 40% of a copy\n"
            r" +small/float32: 3 us, 0% of a copy\n +fast/"
            r".*memcheck",
        )

    def test_fails_an_epoch_that_learns_nothing(self):
        self.mock("wick-mnist", MNIST % 10)
        self.assertRegex(self.report(1), "FAILED .* an epoch in fp32: 10.00% correct")

    def test_claims_nothing_without_a_gpu(self):
        self.mock("wick-mnist", "exit 1")
        report = self.report(1)
        self.assertRegex(report, "unproven .* wick-test-kernels")
        self.assertRegex(report, "not run .* memcheck")

    def test_bundle_carries_libraries_that_the_host_lacks_and_a_stand_in_for_onednn(self):
        programs, data, bundle = (self.folder / name for name in ("programs", "data", "bundle"))
        programs.mkdir()
        arguments = ("--bundle", bundle, "--bin", programs, "--data", data)
        self.assertIn("has no train-images-idx3-ubyte", self.run_script(*arguments).stderr)
        self.assertFalse(bundle.exists())

        data.mkdir()
        for part in ("train", "t10k"):
            for kind in ("images-idx3", "labels-idx1"):
                (data / f"{part}-{kind}-ubyte").write_bytes(b"mock")
        compiler = [os.environ.get("CXX", "c++"), "-x", "c++", "-"]
        libraries = {
            "libmock.so": b'extern "C" int puts(const char*); int greet() { return puts("carried") < 0; }',
            "libdnnl.so.99": b'extern "C" int dnnl_engine_create() { return 0; }',
        }
        for name, source in libraries.items():
            shared = ["-shared", "-fPIC", f"-Wl,-soname,{name}"]
            subprocess.run([*compiler, *shared, "-o", programs / name], input=source, check=True)
        link = [f"-L{programs}", *(f"-l:{name}" for name in libraries)]
        link.append(f"-Wl,-z,now,--enable-new-dtags,-rpath,{programs}")
        program = b"""#include <cstdio>
            int greet();
            extern "C" int dnnl_engine_create();
            int main() { std::printf("oneDNN says %d\\n", dnnl_engine_create()); return greet(); }"""
        subprocess.run([*compiler, *link, "-o", programs / "wick-mnist"], input=program, check=True)
        self.assertEqual(self.run_script(*arguments).returncode, 0)
        self.assertIn("is not empty", self.run_script(*arguments).stderr)

        shutil.rmtree(programs)
        self.run_script(script=bundle / "gpu-check")
        self.assertIn("\n    oneDNN says 3\n    carried\n", (self.folder / "gpu-check.txt").read_text())


if __name__ == "__main__":
    unittest.main()
