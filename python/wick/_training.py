"""Training, by `wick train` in a process of its own, which gives its memory back when it ends."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from wick import _tool
from wick._core import Error
from wick._relay import Relay, relay_all

# The first line that each run prints.
RUN_BEGINS = re.compile(r"Writing to (.+)|Resuming (.+) after step \d+")
USAGE_ERROR = 2


class Run:
    """A run's folder, whose files are read at each use. It serves as a path, as in `load(run)`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self.sweep: list[Run] = [self]
        """All runs of the call of `train` that returned this one."""

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"wick.Run({str(self.folder)!r})"

    @property
    def record(self) -> dict[str, Any]:
        """Its run.json, with the `settings` and the `result`."""
        return dict(json.loads((self.folder / "run.json").read_bytes()))

    @property
    def finished(self) -> bool:
        return bool(self.record["finished"])

    @property
    def accuracy(self) -> float | None:
        """That of its weights on the test set, in percent. It is None without weights or without classes."""
        result: dict[str, float | None] = self.record["result"] or {}
        return result.get("accuracy")

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The finished lines of its metrics.jsonl. Each has the `event` "step" or "epoch"."""
        *lines, _ = (self.folder / "metrics.jsonl").read_bytes().split(b"\n")
        return [json.loads(line) for line in lines if line.strip()]


def train(**settings: object) -> Run:
    """Trains with the flags that `wick train --help` lists, as in `train(data="pets", batch_size=32)`.

    A switch is True or False, several values are a list, `tag` is a dict, and None leaves a flag out. Lists
    of rates or batch sizes train several runs, of which the last is returned, with all in its `sweep`.

    Ctrl-C, or a notebook's stop button, saves a checkpoint and returns the unfinished run, which
    `train(out=run, resume=True)` continues. A second one raises KeyboardInterrupt at once, and so does one
    that comes before the run has begun. A wrong setting raises ValueError, and other failures `wick.Error`.
    """
    flags = [flag for name, value in settings.items() for flag in _flags_for(name.replace("_", "-"), value)]
    # Only rank 0 prints where it writes.
    if os.getenv("WORLD_SIZE", "1") != "1" and settings.get("out") is None:
        raise ValueError("under a launcher, name the run's folder with out=")
    output, errors = relays = [Relay(sys.stdout), Relay(sys.stderr)]
    status, interrupted = _run_to_end(flags, relays)

    runs = [Run(match[1] or match[2]) for match in map(RUN_BEGINS.fullmatch, output.lines) if match]
    if interrupted and (status < 0 or not runs):
        raise KeyboardInterrupt
    if status < 0:
        raise Error(f"training was ended by signal {-status} ({signal.strsignal(-status)})")
    if status != 0:
        cause = errors.lines[-1].removeprefix("wick train: ") if errors.lines else f"exit code {status}"
        raise (ValueError if status == USAGE_ERROR else Error)(cause)
    run = runs[-1] if runs else Run(_text_of(settings["out"]))
    run.sweep = runs or [run]
    return run


def _run_to_end(flags: list[str], relays: list[Relay]) -> tuple[int, bool]:
    """Returns the exit status, and whether the user interrupted."""
    command = [sys.executable, "-I", "-S", _tool.__file__, _tool.program(), "train", *flags]
    with contextlib.ExitStack() as cleanup:
        for relay in relays:
            cleanup.callback(relay.close)
        try:
            process = subprocess.Popen(command, stdout=relays[0].child_end, stderr=relays[1].child_end)
        finally:
            for relay in relays:
                os.close(relay.child_end)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        try:
            relay_all(relays)
        except BaseException as cause:
            # A terminal has sent SIGINT to the child too, and a second one would end it without a checkpoint.
            process.send_signal(signal.SIGUSR1)
            if not isinstance(cause, KeyboardInterrupt):
                for relay in relays:
                    relay.close()
                process.wait()
                raise
            relay_all(relays)
            return process.wait(), True
        return process.wait(), False


def _flags_for(name: str, value: object) -> Iterator[str]:
    if value is False and f"--no-{name} " in _help_text():
        yield f"--no-{name}"
    elif name == "tag" and isinstance(value, Mapping):
        yield from (f"--tag={key}={_text_of(each)}" for key, each in value.items())
    elif value is not None:
        # With nothing after the equals sign, the next flag would be taken for the value.
        yield from [f"--{name}={text}"] if (text := _text_of(value)) else [f"--{name}", ""]


def _text_of(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_text_of(each)}" for key, each in value.items())
    return ",".join(map(_text_of, value)) if isinstance(value, Iterable) else str(value)


def _help_text() -> str:
    """Under a launcher's variables, the program would first wait for the other ranks."""
    return subprocess.check_output([_tool.program(), "train", "--help"], env={}, text=True)
