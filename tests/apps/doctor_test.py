"""`wick doctor`."""

import re
from pathlib import Path

from harness import BIN, DEVICE, cpu_only, main, needs_mpi
from tool import ToolTest

KERNELS = Path(__file__).parents[2] / "kernels"


class Doctor(ToolTest):
    def test_it_describes_the_build_and_checks_every_kernel(self):
        text = self.succeeds(self.wick("doctor", "--verbose")).stdout
        self.assertTrue(text.startswith(self.succeeds(self.spawn([BIN / "wick", "--version"])).stdout), text)
        self.assertRegex(text, r"\n  zlib +\d+\.\d+\S* +/")
        self.assertRegex(text, r"\n  libarchive +\d+\.\d+\S* +/")
        self.assertNotRegex(text, r"\n  \w+ +missing")
        self.assertRegex(
            text, r"\n  rank 0 on .*: 1 of \d+ cores; " + ("GPU 0 of" if DEVICE == "cuda" else "")
        )
        if DEVICE == "cuda":
            self.assertRegex(text, r"\n  NVRTC +\d+\.\d+ +/")
            self.assertIn("ok      compiled formulas", text)
            self.assertIn("ok      padded products", text)
        self.assertTrue(text.endswith("All checks passed\n"), text)

        checked = {name for names in re.findall(r"\n  ok .*\((.*)\)", text) for name in names.split(", ")}
        headers = "".join(path.read_text() for path in KERNELS.rglob("*.h"))
        existing = set(re.findall(r'static constexpr .* name = "(\w+)"', headers))
        self.assertGreater(len(existing), 20)
        if DEVICE == "cpu":  # It computes both of a convolution's gradients in one pass.
            existing ^= {"conv_input_gradient", "conv_weight_gradient", "conv_gradients"}
        self.assertEqual(existing - checked, set())

    @needs_mpi
    def test_it_checks_the_collectives_of_a_job(self):
        text = self.succeeds(self.wick("doctor", ranks=3)).stdout
        self.assertEqual(re.findall(r"\n  rank (\d) on", text), ["0", "1", "2"])
        self.assertRegex(text, r"\n  MPI +\w")
        for collective in ("all-reduce", "overlapped all-reduce", "all-gather", "broadcast"):
            self.assertEqual(text.count(f"ok      {collective} on the "), 2 if DEVICE == "cuda" else 1)

    @cpu_only
    def test_it_notices_a_library_that_computes_wrongly(self):
        run = self.wick("doctor", env={"LD_PRELOAD": BIN / "libwick-wrong-logarithm.so"})
        self.fails(run, "of the checks failed")
        self.assertIn("FAILED  cross-entropy: ", run.stdout)
        self.assertIn("ok      convolution", run.stdout)


if __name__ == "__main__":
    main()
