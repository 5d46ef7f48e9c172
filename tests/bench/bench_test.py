"""Tries wick-bench on tiny problems. Nothing here depends on a time."""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEVICE = os.environ["WICK_TEST_DEVICE"]
MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def bench(*flags, launcher=()):
    command = [*launcher, os.environ["WICK_BENCH"], "--tiny", "--device", DEVICE, "--threads", "1", *flags]
    return subprocess.run(command, env=os.environ | MPI_AS_ROOT, capture_output=True, text=True, timeout=600)


class Bench(unittest.TestCase):
    def results(self, *flags, launcher=()):
        run = bench("--benchmark_format=json", *flags, launcher=launcher)
        self.assertEqual(run.returncode, 0, run.stdout[-2000:] + run.stderr)
        return {
            result["name"].split("/iterations")[0]: result for result in json.loads(run.stdout)["benchmarks"]
        }

    def test_every_case_passes_its_check_and_reports_its_rate(self):
        # The simulator takes the smaller half of the convolutions.
        slow = ["--benchmark_filter=-conv/(thinnet|mobilenet)"] if DEVICE == "cuda" else []
        results = self.results(*slow)
        self.assertFalse([name for name, result in results.items() if result.get("error_occurred")])
        self.assertLessEqual(
            {"GFLOP/s", "ceiling%"}, results["conv/mnist.conv2/weight_gradient/bfloat16"].keys()
        )
        self.assertLessEqual({"GB/s", "ceiling%"}, results["dropout/large/backward/float16"].keys())

    def test_every_kernel_is_in_a_case(self):
        headers = "".join(path.read_text() for path in ROOT.glob("kernels/*/*.h"))
        cases = "".join(path.read_text() for path in ROOT.glob("apps/bench/*_cases.cpp"))
        kernels = re.findall(r'constexpr const char\* name = "(\w+)"', headers)
        self.assertIn("epilogue_gradient", kernels)
        self.assertEqual([name for name in kernels if not re.search(rf'"{name}[" ]', cases)], [])

    def test_bad_flags_exit_with_2(self):
        for flag in ("--benchmark_filter=nothing", "--benchmark_nothing", "--nothing"):
            self.assertEqual(bench(flag).returncode, 2, flag)

    @unittest.skipUnless(os.environ["WICK_TEST_MPI"] == "1", "this build has no MPI")
    def test_under_mpirun_it_times_the_all_reduce(self):
        results = self.results(launcher=["mpirun", "--oversubscribe", "-n", "2"])
        self.assertEqual(list(results), ["all_reduce/1024", "all_reduce/4096", "all_reduce/16384"])


if __name__ == "__main__":
    unittest.main()
