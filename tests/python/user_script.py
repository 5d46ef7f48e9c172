"""Runs Python code as a user's script."""

import sys

# A shell's background job inherits an ignored SIGINT, for which Python wouldn't raise KeyboardInterrupt.
START = "import signal, sys, wick; signal.signal(signal.SIGINT, signal.default_int_handler); "


def command_for(code):
    return [sys.executable, "-c", START + code]
