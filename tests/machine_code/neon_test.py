"""An emulator shows no speed, so the ARM build's inner loops are judged by their machine code."""

import os
import re
import subprocess
import unittest

OBJDUMP = os.environ["WICK_OBJDUMP"]
PROGRAM = os.environ["WICK_PROGRAM"]
BRANCH = re.compile(r"(b|bl|blr|br|ret|b\.\w+|cbn?z|tbn?z)\b")


def objdump(*options):
    return subprocess.run([OBJDUMP, *options, PROGRAM], check=True, stdout=subprocess.PIPE, text=True).stdout


def instructions_of(name):
    """Those of all functions with this in their mangled names, by their addresses."""
    listing = ""
    for start, size in re.findall(rf"^(\w+) .* F \.text\s+(\w+) .*{name}", objdump("--syms"), re.MULTILINE):
        limits = f"--start-address=0x{start}", f"--stop-address={int(start, 16) + int(size, 16)}"
        listing += objdump("--disassemble", "--no-show-raw-insn", *limits)
    lines = re.findall(r"^ +(\w+):\t(.*)", listing, re.MULTILINE)
    return {int(address, 16): text.replace("\t", " ") for address, text in lines}


def inner_loops(name):
    """The text of each loop that has no other branch than the one that closes it."""
    instructions = instructions_of(name)
    loops = []
    for address, text in instructions.items():
        if BRANCH.match(text) and (target := re.search(r" (\w+) <", text)):
            start = int(target[1], 16)
            if start in instructions:
                body = [instructions.get(at, "ret") for at in range(start, address, 4)]
                if body and not any(map(BRANCH.match, body)):
                    loops.append("\n".join(body))
    return loops


class Neon(unittest.TestCase):
    def test_every_tile_of_the_product_stays_in_registers_and_multiplies_by_lane(self):
        tiles = set()
        for loop in inner_loops("multiply_floats"):
            if sums := re.findall(r"^fmla (v\d+)\.4s", loop, re.MULTILINE):
                tiles.add(len(set(sums)))
                self.assertNotRegex(loop, r"(?m)^(st|fmul|fadd|dup|mov v)| q\d+, \[sp")
                # One row's factor may be spread as it is loaded, which costs no more.
                self.assertGreaterEqual(loop.count(".s["), len(sums) - 4, loop)
        self.assertEqual(tiles, {rows * vectors for rows in (1, 2, 4, 5, 6) for vectors in (1, 2, 3, 4)})

    def test_formulas_work_on_whole_vectors(self):
        loops = "\n".join(inner_loops("run_programIf"))
        for instruction in ("fadd", "fmul", "fdiv", "fsqrt", "fmla", "frintm"):
            self.assertRegex(loops, rf"{instruction} v\d+\.4s")

    def test_dropout_multiplies_in_vectors(self):
        self.assertRegex("\n".join(inner_loops("DropoutFactors4fill")), r"umull v\d+\.2d")


if __name__ == "__main__":
    unittest.main()
