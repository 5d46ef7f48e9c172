"""Two hosts, each a network namespace of this test's own, joined by a virtual cable."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
import unittest

from harness import AppTest, main, needs_mpi

ADDRESSES = ("10.99.0.1", "10.99.0.2")
DEADLINE = 3


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


def processes_in(host):
    return [int(pid) for pid in ip("netns", "pids", host).split()]


def remove(host):
    for pid in processes_in(host):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    ip("netns", "delete", host)


@needs_mpi
@unittest.skipUnless(os.geteuid() == 0 and shutil.which("ip"), "network namespaces need root and iproute2")
class Hosts(AppTest):
    def setUp(self):
        self.hosts = [f"wick-{os.getpid()}-{side}" for side in "ab"]
        for host in self.hosts:
            try:
                ip("netns", "add", host)
            except subprocess.CalledProcessError as error:
                self.skipTest(f"network namespaces can't be made here: {error.stderr.strip()}")
            self.addCleanup(remove, host)
        first, second = self.hosts
        ip("-n", first, "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", second)
        for host, address in zip(self.hosts, ADDRESSES, strict=True):
            ip("-n", host, "address", "add", f"{address}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", host, "link", "set", link, "up")

        # In ssh's place.
        self.agent = self.new_path()
        self.agent.write_text(
            f'#!/bin/sh\nshift\nexec ip netns exec {second} unshare --uts sh -c "hostname {second}; $*"\n'
        )
        self.agent.chmod(0o755)

    def start_on_both(self, *flags):
        out = self.new_path()
        launcher = [
            "mpirun",
            "--host",
            ",".join(ADDRESSES),
            "--bind-to",
            "none",
            "--mca",
            "plm_rsh_agent",
            self.agent,
        ]
        network = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_oob_tcp_if_include": "cable"}
        words = ["ip", "netns", "exec", self.hosts[0], *launcher, *self.command("tiny", *flags, out=out)]
        return self.spawn(words, out, env=network)

    def test_they_train_together(self):
        self.assert_same_run(self.succeeds(self.start_on_both()), self.train("tiny", ranks=2))

    def test_a_cut_link_ends_the_job(self):
        run = self.start_on_both("--epochs", 10**6, "--timeout", DEADLINE)
        run.wait_for_steps(3)
        run.wait_until(lambda: len(run.ranks()) == 2)
        self.assertEqual([ip("netns", "identify", str(pid)).strip() for pid in run.ranks()], self.hosts)
        ip("-n", self.hosts[1], "link", "set", "cable", "down")
        cut = time.monotonic()
        self.ends_in_time(run, DEADLINE + 10)
        self.fails(run, "rank 0: ", f"within {DEADLINE} s", code=run.wait())
        while any(map(processes_in, self.hosts)):
            self.assertLess(time.monotonic() - cut, DEADLINE + 10, "a launcher is left")
            time.sleep(0.05)


if __name__ == "__main__":
    main()
