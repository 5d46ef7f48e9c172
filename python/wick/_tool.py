"""Starts the `wick` program.

As a script, it runs its arguments as a command that is asked to stop when its parent dies.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1


def program() -> str:
    """It lies beside the extension, which an editable install keeps apart from the Python files."""
    from wick import _core  # The script runs without the package on its path.

    return _core.__file__.rpartition("/")[0] + "/wick"


def main() -> None:
    """The command that pip installs."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(program(), ["wick", *sys.argv[1:]])


if __name__ == "__main__":
    # SIGPIPE stays ignored, so that printing to a dead parent doesn't end a run before its checkpoint.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    os.execv(sys.argv[1], sys.argv[1:])
