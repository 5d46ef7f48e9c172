"""Shows what a child process prints on Python's own streams, which in a notebook aren't the process's."""

import codecs
import errno
import os
import re
import selectors
import sys
import tty
from typing import TextIO

ESCAPE = re.compile(r"\x1b\[[?0-9]*[A-Za-z]")


class Relay:
    """Leads from the descriptor `child_end` to a stream.

    That is a terminal's if the stream can show a progress bar, since wick draws one only there.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._on_terminal = stream.isatty()
        if self._on_terminal or "ipykernel" in sys.modules:
            self._own_end, self.child_end = os.openpty()
            tty.setraw(self.child_end)
        else:
            self._own_end, self.child_end = os.pipe()
        self._decoder = codecs.getincrementaldecoder(sys.getfilesystemencoding())("surrogateescape")
        self._unfinished = ""
        self._bar_width = 0
        self.is_open = True
        self.lines: list[str] = []
        """Those that the child has finished, without progress bars."""

    def fileno(self) -> int:
        return self._own_end

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            os.close(self._own_end)

    def pass_on(self) -> None:
        """Shows what has come, and closes at the end."""
        try:
            chunk = os.read(self._own_end, 1 << 16)
        except OSError as error:
            if error.errno != errno.EIO:  # That is how a terminal ends.
                raise
            chunk = b""
        if not chunk:
            return self.close()
        text = self._decoder.decode(chunk)
        *finished, rest = (self._unfinished + text).split("\n")
        lines = [_visible(line) for line in finished]
        self._unfinished = rest[max(rest.rfind("\r"), 0) :]
        self.lines += lines
        if not self._on_terminal:
            text = "".join(self._over_bar(line) + "\n" for line in lines)
            if "\r" in rest:
                text += self._over_bar(_visible(rest))
                self._bar_width = len(_visible(rest))
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(text.encode(encoding, "replace").decode(encoding))
        self._stream.flush()
        return None

    def _over_bar(self, text: str) -> str:
        """A notebook goes back to a line's start, but has no way to erase the line."""
        width, self._bar_width = self._bar_width, 0
        return "\r" + text.ljust(width) if width else text


def relay_all(relays: list[Relay]) -> None:
    """Returns when the child has closed them all. It may be called again after an interruption."""
    while waiting := [relay for relay in relays if relay.is_open]:
        with selectors.PollSelector() as selector:
            for relay in waiting:
                selector.register(relay, selectors.EVENT_READ, relay)
            for key, _ in selector.select():
                key.data.pass_on()


def _visible(line: str) -> str:
    return ESCAPE.sub("", line.rpartition("\r")[2])
