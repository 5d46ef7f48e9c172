"""Prints a header as Doxygen needs it, so that wick's comments can stay plain text.

Usage: doxygen_filter.py HEADER
"""

import re
import sys

# Outside backticks and quotes, Doxygen would take these for commands or HTML.
MARKUP = re.compile(r"(`[^`]*`|\"[^\"]*\")|([\\@#%&<>$])")
DOCUMENTATION = re.compile(r"(///<?)(?! {5})(.*)")  # An indented line is code, which Doxygen shows as it is.
# Plain comments that a blank line or #pragma follows are about the whole file, or head a part of a class.
ABOUT_FILE = re.compile(r"^(?://(?: .*)?\n)+(?=\n|#pragma)", re.MULTILINE)
SECTION = re.compile(
    r"^  // (?P<title>[^.\n]+)\.(?P<more>.*\n(?:  // .*\n)*)\n"
    r"(?P<members>(?:.*\n)*?)(?=(?:  // .*\n)+\n| private:| protected:|\};)",
    re.MULTILINE,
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
    with open(sys.argv[1], encoding="utf-8") as file:
        sys.stdout.buffer.write(filtered(file.read()).encode())
