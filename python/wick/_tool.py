"""Starts the `wick` program, which lies beside this file.

As a script, it starts the program so that it stops, with a checkpoint, when its parent dies.
"""

import ctypes
import os
import signal
import sys

PROGRAM = __file__.removesuffix("_tool.py") + "wick"
PR_SET_PDEATHSIG = 1


def main() -> None:
    """The command that pip installs."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PROGRAM, ["wick", *sys.argv[1:]])


if __name__ == "__main__":
    # SIGPIPE stays ignored, so that printing to a dead parent doesn't end it before the checkpoint.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    os.execv(PROGRAM, ["wick", *sys.argv[1:]])
