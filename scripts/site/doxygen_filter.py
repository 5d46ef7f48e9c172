"""Prints a header as Doxygen needs it, so that wick's comments can stay plain text.

Usage: doxygen_filter.py HEADER
"""

import re
import sys

# Outside backticks, Doxygen would take these for commands or HTML.
MARKUP = re.compile(r"(`[^`]*`)|([\\@#%&<>$])")
DOCUMENTATION = re.compile(r"(///<?)(?! {5})(.*)")  # An indented line is code, which Doxygen shows as it is.
# Plain comments that a blank line or #pragma follows are about the whole file, or head a part of a class.
ABOUT_FILE = re.compile(r"^(?://(?: .*)?\n)+(?=\n|#pragma)", re.MULTILINE)
HEADING = re.compile(r"^  // ([^.\n]+)\.(.*\n(?:  // .*\n)*)\n", re.MULTILINE)


def escaped(text: str) -> str:
    return MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", text)


def as_heading(found: re.Match[str]) -> str:
    description = escaped(found[2].replace("//", ""))
    return f"  /** @name {escaped(found[1])}\n{description.rstrip()} */\n"


def as_about_file(found: re.Match[str]) -> str:
    return "/** @file \n" + escaped(re.sub("(?m)^//", "", found[0])) + "*/\n"


def filtered(header: str) -> str:
    header = DOCUMENTATION.sub(lambda found: found[1] + escaped(found[2]), header)
    header = HEADING.sub(as_heading, header)
    opening, keyword, rest = re.split(r'^(namespace|extern "C"|\Z)', header, maxsplit=1, flags=re.MULTILINE)
    return ABOUT_FILE.sub(as_about_file, opening) + keyword + rest


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        sys.stdout.buffer.write(filtered(file.read()).encode())
