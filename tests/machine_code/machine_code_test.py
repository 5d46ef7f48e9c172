"""Shows scripts/machine_code.py made-up kernels, to see that each of its limits can fail."""

import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))
from machine_code import Instruction, Kernel, Limit, Unfused, breaches, interpreter_breaches

LIMITS = (Limit("copy", 3, ("LDG",), least_in_flight=2), Unfused("copy", "FFMA"))
LOADS = ["LDG.E.128 R4, desc[UR4][R2.64]", "LDG.E.128 R8, desc[UR4][R2.64+0x10]"]
USES = ["FADD R0, R5, R0", "FADD R0, R8, R0"]


def found(body, after=(), name="copy", limits=LIMITS):
    """The breaches of a kernel that is one loop."""
    lines = [*body, "BRA 0x0", "EXIT", *after]
    code = [
        Instruction(16 * index, *line.removeprefix("@P0 ").partition(" ")[::2], line.startswith("@P0 "))
        for index, line in enumerate(lines)
    ]
    return "\n".join(breaches([Kernel(name, code, registers=32, stack=0)], limits))


class MachineCode(unittest.TestCase):
    def test_a_lean_loop_passes(self):
        self.assertEqual(found(LOADS + USES), "")

    def test_too_many_instructions(self):
        self.assertIn("takes 3.5 instructions", found(LOADS + USES * 2))

    def test_the_longer_of_two_branches_counts(self):
        def branches(first, second):
            end = 16 * (4 + first + second)
            choice = [f"@P0 BRA {16 * (4 + first):#x}", *[USES[0]] * first, f"BRA {end:#x}"]
            return found([*LOADS, *choice, *[USES[0]] * second])

        self.assertEqual(branches(1, 2), "")
        self.assertIn("takes 3.5 instructions", branches(2, 2))
        self.assertIn("takes 3.5 instructions", branches(1, 3))

    def test_a_count_of_arrivals_needs_the_devices_fences(self):
        def arrival(before, after, load="LDG.E.STRONG.GPU R0, [R2]"):
            return found(LOADS + USES, [before, "ATOMG.E.INC.STRONG.GPU PT, R0, [R2], R4", after, load])

        device, block = "MEMBAR.SC.GPU", "MEMBAR.SC.CTA"
        self.assertEqual(arrival(device, device), "")
        self.assertIn("partial sums", arrival(block, device))
        self.assertIn("partial sums", arrival(device, block))
        self.assertIn("partial sums", arrival(device, device, "LDG.E R0, [R2]"))

    def test_a_load_that_is_waited_for_before_the_next_starts(self):
        self.assertIn("has 1 loads in flight", found([LOADS[0], USES[0], LOADS[1], USES[1]]))

    def test_narrow_loads(self):
        self.assertIn("no loop has 128-bit loads", found(["LDG.E R4, desc[UR4][R2.64]"]))

    def test_narrow_stores(self):
        limits = (Limit("copy", 3, ("LDG",), least_in_flight=2, stores_packs=True),)
        self.assertIn("128-bit stores", found([*LOADS, *USES, "STG.E desc[UR4][R2.64], R4"], limits=limits))
        self.assertEqual(found([*LOADS, *USES, "STG.E.128 desc[UR4][R2.64], R4"], limits=limits), "")

    def test_a_limit_on_the_innermost_loops_leaves_out_only_those_around_them(self):
        def nested(inner, limits):
            return found([USES[0], *LOADS, *inner, "@P0 BRA 0x10", *USES * 2], limits=limits)

        innermost = (Limit("copy", 3, ("LDG",), least_in_flight=2, only_innermost=True),)
        self.assertIn("takes 5.5 instructions", nested(USES, LIMITS))
        self.assertEqual(nested(USES, innermost), "")
        self.assertIn("takes 3.5 instructions", nested(USES * 2, innermost))

    def test_local_memory(self):
        self.assertIn("local memory", found([*LOADS, *USES, "STL [R1], R0"]))

    def test_a_fused_multiply_add(self):
        self.assertIn("it has FFMA", found([*LOADS, "FFMA.FTZ R0, R5, R8, R0"]))

    def test_an_interpreter_that_may_fuse(self):
        def found_in(name, opcode):
            return "".join(
                interpreter_breaches(f".entry _ZN4wick{name}IfLi8EEEv(\n\t{opcode} %f1, %f2, %f3;")
            )

        self.assertEqual(found_in("10map_kernel", "mul.rn.f32"), "")
        self.assertIn("may fuse", found_in("10map_kernel", "mul.f32"))
        self.assertIn("no PTX", found_in("11copy_kernel", "mul.f32"))

    def test_calls_in_a_loop(self):
        body = [*LOADS, *USES, "CALL.REL.NOINC 0x70"]
        self.assertIn("divides 64-bit", found(body, ["I2F.U64.RP R0, R2", "RET.REL.NODEC R4 0x0"]))
        self.assertEqual(
            found(body, ["MUFU.RCP R0, R2", "RET.REL.NODEC R4 0x0"]), "copy: a loop calls a subroutine"
        )

    def test_a_renamed_kernel_does_not_escape_its_limit(self):
        self.assertIn("no kernel's name matches copy", found(LOADS + USES, name="move"))


if __name__ == "__main__":
    unittest.main()
