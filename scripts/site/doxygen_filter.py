"""Prints a header as Doxygen needs it, so that wick's comments can stay plain text.

Usage: doxygen_filter.py HEADER
"""

import re
import sys
from pathlib import Path

# Outside backticks and quotes, Doxygen would take these for commands or HTML.
MARKUP = re.compile(r"(`[^`]*`|\"[^\"]*\")|([\\@#%&<>$])")
DOCUMENTATION = re.compile(r"(///<?)(?! {5})(.*)")  # An indented line is code, which Doxygen shows as it is.
# A plain comment that a blank line or #pragma follows is about the whole file.
ABOUT_FILE = re.compile(r"^(?://(?: .*)?\n)+(?=\n|#pragma)", re.MULTILINE)
# In a class, one that follows a blank line and begins with a short sentence heads a section.
SECTION = re.compile(
    r"(?<=\n\n)  // (?P<title>[^.\n]{1,50})\.(?P<more>.*\n(?:  // .*\n)*)"
    r"(?P<members>(?:.*\n)*?)(?=(?<=\n\n)  // [^.\n]{1,50}\.| private:| protected:|\};)"
)


def escaped(text: str) -> str:
    return MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", text)


def as_group(section: re.Match[str]) -> str:
    title, more = escaped(section["title"]), escaped(section["more"].replace("//", ""))
    return f"/** @name {title}\n{more} */\n///@{{\n\n{section['members']}///@}}\n\n"


def as_about_file(found: re.Match[str]) -> str:
    return "/** @file \n" + escaped(re.sub("(?m)^//", "", found[0])) + "*/\n"


def filtered(header: str) -> str:
    header = DOCUMENTATION.sub(lambda found: found[1] + escaped(found[2]), header)
    header = SECTION.sub(as_group, header)
    opening, keyword, rest = re.split(r'^(namespace|extern "C"|\Z)', header, maxsplit=1, flags=re.MULTILINE)
    return ABOUT_FILE.sub(as_about_file, opening) + keyword + rest


if __name__ == "__main__":
    sys.stdout.buffer.write(filtered(Path(sys.argv[1]).read_text(encoding="utf-8")).encode())
