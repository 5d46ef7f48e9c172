"""Runs the apps as processes. ctest names their folder in WICK_BIN, and the device in WICK_TEST_DEVICE."""

import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from files import Folder, write_data

BIN = Path(os.environ["WICK_BIN"]).resolve()
DEVICE = os.getenv("WICK_TEST_DEVICE", "cpu")
HAS_MPI = os.getenv("WICK_TEST_MPI") != "0"
HAS_GLOO = os.getenv("WICK_TEST_GLOO") != "0"
HOST = socket.gethostname()
PATIENCE = 300  # Seconds until a test calls an app stuck.

# One thread, since spinning ones crawl on a busy machine. Nothing here leaves the host, so MPI need not probe
# for fast networks.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    # A closed port, so that a missing data set is never asked of its publisher.
    "WICK_MIRROR": "http://127.0.0.1:1",
    "HF_ENDPOINT": "http://127.0.0.1:1",
    "no_proxy": "127.0.0.1",
}

# Each app, with the flags that make it small.
APPS = {
    "mnist": [],
    "cifar10-cnn": [],
    "cifar100-ddp": [],
    "cifar10-thinnet": ["--width", 2],
    "cifar100-mobilenet": ["--width", 0.125, "--lr", 0.01],
}

needs_mpi = unittest.skipUnless(HAS_MPI, "this build has no MPI")
needs_gloo = unittest.skipUnless(HAS_GLOO, "this build has no Gloo")
cpu_only = unittest.skipIf(DEVICE != "cpu", "it doesn't depend on the device")


def mpirun(*commands):
    """One rank for each command."""
    words = ["mpirun", "--bind-to", "none"]
    for command in commands:
        words += ["-n", 1, *command, ":"]
    return words[:-1]


def added_calls(short, long):
    """The simulator's counters that are higher in the longer of two runs, but for what its kernels did."""
    of_calls = [name for name in long if not name.startswith(("kernel_bytes", "loaded_kernel"))]
    added = {name: long[name] - short[name] for name in of_calls}
    return {name: count for name, count in added.items() if count != 0}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Process(Folder):
    """A started command, and the folder that it writes to."""

    def __init__(self, words, scratch, out, env=None, **options):
        super().__init__(out)
        self.words = [str(word) for word in words]
        self.logs = [scratch.with_suffix(suffix) for suffix in (".out", ".err")]
        settings = os.environ | ENVIRONMENT | (env or {})
        options.setdefault("cwd", scratch.parent)
        with self.logs[0].open("w") as stdout, self.logs[1].open("w") as stderr:
            self.child = subprocess.Popen(
                self.words,
                **{"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr} | options,
                env={name: str(value) for name, value in settings.items() if value is not None},
            )

    @property
    def stdout(self):
        return self.logs[0].read_text(errors="replace")

    @property
    def stderr(self):
        return self.logs[1].read_text(errors="replace")

    def __str__(self):
        return f"\n{' '.join(self.words)}\n{self.stdout[-2000:]}\n{self.stderr[-2000:]}"

    def messages(self):
        """The app's own lines on standard error, among mpirun's."""
        return re.findall(r"^wick[\w -]*: (.*)", self.stderr, re.MULTILINE)

    def ranks(self):
        """wick-tiny's processes, by rank."""
        return [int(pid) for _, pid in sorted(re.findall(r"rank (\d) is process (\d+)", self.stdout))]

    def wait(self, seconds=PATIENCE):
        return self.child.wait(seconds)

    def wait_until(self, condition, pause=0.002):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.child.poll() is None, f"it ended too soon: {self}"
            assert time.monotonic() < deadline, f"it is stuck: {self}"
            time.sleep(pause)

    def wait_for_steps(self, count):
        self.wait_until(lambda: self.steps_so_far() >= count)

    def end(self):
        """After a test that failed."""
        if self.child.poll() is None:
            for pid in filter(alive, self.ranks()):
                os.kill(pid, signal.SIGKILL)
            self.child.terminate()
            try:
                self.child.wait(5)
            except subprocess.TimeoutExpired:
                self.child.kill()


class AppTest(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="wick-test-")
        cls.addClassCleanup(folder.cleanup)
        cls.root = Path(folder.name)
        cls.data = cls.root / "data"
        cls.numbers = itertools.count()
        write_data(cls.data)

    def new_path(self):
        return self.root / f"path{next(self.numbers)}"

    def command(self, app, *flags, out):
        """A short run that records every step. Later flags override earlier ones."""
        common = ["--data", self.data, "--out", out, "--device", DEVICE, "--log-interval", 1]
        small = ["--epochs", 2, "--batch-size", 4, "--limit-train", 24, "--limit-test", 10]
        if DEVICE == "cuda" and "--cudnn-benchmark" not in flags:
            common.append("--no-cudnn-benchmark")  # Timing runs each convolution 70 times.
        return [BIN / f"wick-{app}", *common, *small, *APPS.get(app, []), *flags]

    def spawn(self, words, out="", **options):
        process = Process(words, self.new_path(), out, **options)
        self.addCleanup(process.end)
        return process

    def start(self, app, *flags, ranks=1, out=None, **options):
        out = out or self.new_path()
        words = self.command(app, *flags, out=out)
        return self.spawn(mpirun(*[words] * ranks) if ranks > 1 else words, out, **options)

    def succeeds(self, process):
        self.assertEqual(process.wait(), 0, process)
        return process

    def train(self, app, *flags, **options):
        return self.succeeds(self.start(app, *flags, **options))

    def fails(self, process, *parts, code=1):
        """It ends with the code, and with one message that holds all the parts."""
        self.assertEqual(process.wait(), code, process)
        self.assertEqual(len(process.messages()), 1, process)
        for part in parts:
            self.assertIn(str(part), process.messages()[0])
        return process

    def ends_in_time(self, process, seconds):
        """It fails within the time, and leaves no rank behind."""
        deadline = time.monotonic() + seconds
        self.assertNotEqual(process.wait(seconds), 0, process)
        while any(map(alive, process.ranks())):
            self.assertLess(time.monotonic(), deadline, f"a rank is left: {process}")
            time.sleep(0.01)

    def assert_close(self, ours, theirs, tolerance=1e-5):
        self.assertGreater(len(ours), 0)
        for a, b in zip(ours, theirs, strict=True):
            self.assertAlmostEqual(a / b, 1, delta=tolerance, msg=f"{ours} against {theirs}")

    def assert_same_run(self, ours, theirs):
        self.assertEqual(ours.timeless_records(), theirs.timeless_records())
        self.assertTrue(ours.model_bytes() == theirs.model_bytes(), "the weights differ")


def main():
    """Exits with ctest's code for a skip if no test could run."""
    result = unittest.main(exit=False).result
    sys.exit(1 if not result.wasSuccessful() else 77 if len(result.skipped) >= result.testsRun else 0)
