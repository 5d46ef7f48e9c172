"""Checks the machine code of CUDA kernels against the limits that keep them bound by memory.

    scripts/check-kernels [FILE] [--match REGEX]

Without a file, it checks build/libwick.a and a sample of formulas that NVRTC compiles.

An H100 can issue about ten instructions for each byte that it moves. So a kernel that is to be bound by
memory needs short loops, with several loads in flight and no call of a subroutine; LIMITS has the numbers.
No kernel may divide 64-bit integers in a loop or, but for assemble_batch, use local memory. A block that
counts itself in for a joint sum needs a fence on both sides of the count. Formulas may not fuse a
multiplication with an addition, since interpreted and compiled ones must give the same bits.

--match prints each loop as `instructions/loads+stores (loads in flight)`. Only 128-bit accesses count, and
the instructions are those of the loop's longest path.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(@!?U?P\w+\s+)?([\w.]+)\s*([^;]*);", re.MULTILINE)
ACTIVATIONS = ("none", "relu", "relu6", "gelu", "gelu_tanh", "silu")


@dataclass(frozen=True)
class Instruction:
    address: int
    opcode: str
    operands: str
    guarded: bool = False

    def is_jump(self) -> bool:
        return self.opcode in ("BRA", "BRA.U")

    def is_conditional(self) -> bool:
        """A jump's condition is a guard before it, or a predicate among its operands."""
        return self.guarded or "P" in self.operands

    def target(self) -> int:
        return int(re.findall(r"0x[0-9a-f]+", self.operands)[-1], 16)

    def moves_128_bits(self, kind: str) -> bool:
        return self.opcode.startswith(f"{kind}.E") and ".128" in self.opcode

    def registers(self) -> list[int]:
        return [int(number) for number in re.findall(r"\bR(\d+)", self.operands)]


@dataclass(frozen=True)
class Loop:
    """A loop's instructions, in the order of their addresses."""

    code: list[Instruction]

    def surrounds(self, other: "Loop") -> bool:
        return len(other.code) < len(self.code) and other.code[0] in self.code and other.code[-1] in self.code

    def count(self, kind: str) -> int:
        return sum(instruction.moves_128_bits(kind) for instruction in self.code)

    def longest_path(self) -> int:
        """The most instructions that one round can run, whichever way its branches go."""
        onward: dict[int, int] = {}
        following = 0
        for instruction in reversed(self.code):
            if instruction.opcode == "BRX":  # It could lead anywhere.
                following = max(onward.values(), default=0)
            elif instruction.is_jump():
                taken = onward.get(instruction.target(), 0)
                following = max(taken, following) if instruction.is_conditional() else taken
            following = onward[instruction.address] = following + 1
        return following

    def per_access(self, *kinds: str) -> float:
        return self.longest_path() / sum(map(self.count, kinds))

    def loads_in_flight(self) -> int:
        """The most 128-bit loads that have started while nothing has yet touched their registers."""
        waiting: list[int] = []
        most = 0
        for instruction in self.code:
            registers = instruction.registers()
            # Loads return in order, so waiting for one is waiting for those before it.
            needed = [i for i, first in enumerate(waiting) if any(first <= r < first + 4 for r in registers)]
            del waiting[: max(needed, default=-1) + 1]
            if instruction.moves_128_bits("LDG"):
                waiting.append(registers[0])
                most = max(most, len(waiting))
        return most


def orders_arrivals(opcodes: list[str]) -> bool:
    """Whether a block that counts itself in publishes its partial sums, and sees those of the others.

    That takes a fence of device scope on either side of the count, and loads that pass the L1 cache.
    """
    events = ""
    for opcode in opcodes:
        if re.fullmatch(r"MEMBAR\.\w+\.(GPU|SYS)", opcode):
            events += "fence "
        elif re.match(r"ATOMG?\..*INC", opcode):
            events += "count "
    passes_cache = any(re.match(r"LDG?\..*STRONG\.(GPU|SYS)", opcode) for opcode in opcodes)
    return "count" not in events or (passes_cache and "count" not in events.replace("fence count fence", ""))


class Kernel:
    def __init__(self, name: str, code: list[Instruction], registers: int, stack: int) -> None:
        self.name, self.size, self.registers = name, len(code), registers
        self.opcodes = {each.opcode.split(".")[0] for each in code}
        self.uses_local_memory = stack > 0 or any(each.opcode.startswith(("LDL", "STL")) for each in code)

        calls = [each for each in code if each.opcode.startswith("CALL.REL")]
        # Subroutines and the handlers of divergent shuffles follow the body, and jump back into it.
        handlers = [each for each in code if each.opcode == "BRA.DIV"]
        body_end = min((each.target() for each in calls + handlers), default=sys.maxsize)
        jumps = [each for each in code if each.is_jump() and each.address < body_end]
        spans = [range(jump.target(), jump.address + 1) for jump in jumps if jump.target() < jump.address]
        loops = [Loop([each for each in code if each.address in span]) for span in spans]
        self.wide_loops = [loop for loop in loops if loop.count("LDG") > 0]

        def divides(entry: int) -> bool:
            """The division routine is the only one that converts a 64-bit integer, rounding up."""
            opcodes = (each.opcode for each in code if each.address >= entry)
            return next((op for op in opcodes if op.startswith(("RET", "I2F.U64.RP"))), "") == "I2F.U64.RP"

        in_loops = [call for call in calls if any(call.address in span for span in spans)]
        self.divisions_in_loops = sum(divides(call.target()) for call in in_loops)
        self.orders_arrivals = orders_arrivals([each.opcode for each in code])


@dataclass(frozen=True)
class Limit:
    """What each loop with 128-bit loads may cost, in the kernels whose names match."""

    names: str
    instructions: int
    accesses: tuple[str, ...]
    least_in_flight: int = 4
    only_innermost: bool = False  # For kernels whose outer loop also does each row's own work.
    stores_packs: bool = False  # Whether some loop must also have 128-bit stores.

    def breaches(self, kernel: Kernel) -> Iterator[str]:
        if not kernel.wide_loops:
            yield "no loop has 128-bit loads"
        if self.stores_packs and not any(loop.count("STG") for loop in kernel.wide_loops):
            yield "no loop has 128-bit stores"
        for loop in kernel.wide_loops:
            if self.only_innermost and any(map(loop.surrounds, kernel.wide_loops)):
                continue
            if (cost := loop.per_access(*self.accesses)) > self.instructions:
                yield f"a loop takes {cost:.1f} instructions an access, and may take {self.instructions}"
            if any(instruction.opcode.startswith("CALL") for instruction in loop.code):
                yield "a loop calls a subroutine"
            if loop.loads_in_flight() < self.least_in_flight:
                yield f"a loop has {loop.loads_in_flight()} loads in flight, and needs {self.least_in_flight}"


@dataclass(frozen=True)
class Unfused:
    """A multiply-add that the kernels whose names match would have only if their compiler made it up."""

    names: str
    opcode: str

    def breaches(self, kernel: Kernel) -> Iterator[str]:
        if self.opcode in kernel.opcodes:
            yield f"it has {self.opcode}, so a formula's bits would change once it is compiled"


Limits = tuple[Limit | Unfused, ...]

LIMITS: Limits = (
    Limit(r"batch_norm_kernel<.*NormForm<OneClamp<(none|relu)>,OneClamp<(none|relu)>,", 60, ("LDG",)),
    Limit(
        r"batch_norm_gradient_kernel<.*NormForm<OneClamp<(none|relu)>,OneClamp<(none|relu)>,", 60, ("LDG",)
    ),
    Limit(r"batch_norm_gradient_kernel<.*GatedNorm", 60, ("LDG",)),
    Limit(r"batch_norm_.*NormForm<OneClamp<none>,OneClamp<relu6>,", 80, ("LDG",)),
    Limit(r"batch_norm_.*NormForm<OneClamp<none>,CommonActivation,", 160, ("LDG", "STG")),
    Limit(
        r"batch_norm_.*NormForm<CommonActivation,CommonActivation,", 320, ("LDG", "STG"), least_in_flight=3
    ),
    Limit(r"pooled_norm_kernel<", 80, ("LDG", "STG")),
    Limit(r"pooled_norm_gradient_kernel<", 80, ("LDG", "STG")),
    Limit(r"epilogue_kernel<.*(EpilogueForm<AnyClamp|PoolForm)", 80, ("LDG", "STG")),
    Limit(r"epilogue_gradient_kernel<.*(EpilogueForm<AnyClamp|PoolForm)", 80, ("LDG", "STG")),
    Limit(r"epilogue_.*EpilogueForm<CommonActivation,", 160, ("LDG", "STG")),
    Limit(r"average_(large_)?tiles_kernel<", 40, ("LDG", "STG")),
    Limit(r"spread_tiles_kernel<", 40, ("LDG", "STG")),
    Limit(r"transpose_packs_kernel<(unsigned int,4|unsigned short,8)", 40, ("LDG", "STG")),
    Limit(r"group_norm_kernel<", 60, ("LDG", "STG"), only_innermost=True, stores_packs=True),
    Limit(r"group_norm_gradient_kernel<", 60, ("LDG", "STG"), only_innermost=True, stores_packs=True),
    Limit(r"softmax_kernel<", 80, ("LDG", "STG"), only_innermost=True, stores_packs=True),
    Limit(r"softmax_gradient_kernel<", 80, ("LDG", "STG"), only_innermost=True, stores_packs=True),
    Limit(r"loss_kernel<", 160, ("LDG",), only_innermost=True),
    Limit(r"loss_gradient_kernel<", 80, ("LDG", "STG"), only_innermost=True, stores_packs=True),
    Limit(r"loss_in_place_kernel<", 100, ("LDG", "STG"), only_innermost=True, stores_packs=True),
    Limit(r"select_kernel<(float|long)>", 160, ("LDG",), only_innermost=True),
    Limit(r"select_kernel<B?Float16>", 320, ("LDG",), only_innermost=True),
    Limit(r"row_sums_kernel<\w+,[48]>", 60, ("LDG",), only_innermost=True, stores_packs=True),
)

# For the samples that tests/machine_code/cuda_samples.cpp has NVRTC compile.
FORMULA_LIMITS: Limits = (
    Limit(r"formula gelu(_gradient)?<float32", 80, ("LDG", "STG")),
    Limit(r"formula gelu(_gradient)?<bfloat16", 160, ("LDG", "STG")),
    Limit(r"formula chain<", 40, ("LDG", "STG")),
    Limit(r"formula odd_rows<", 60, ("LDG", "STG")),
    Unfused(r"formula (chain|odd_rows)<", "FFMA"),
)


def breaches(kernels: list[Kernel], limits: Limits = LIMITS) -> Iterator[str]:
    for kernel in kernels:
        # assemble_batch indexes small arrays at run time, and its time is latency alone.
        if kernel.uses_local_memory and not kernel.name.startswith("assemble_batch"):
            yield f"{kernel.name}: it uses local memory"
        if kernel.divisions_in_loops > 0:
            yield f"{kernel.name}: a loop divides 64-bit integers"
        if not kernel.orders_arrivals:
            yield f"{kernel.name}: the last block to arrive may not see the others' partial sums"
    for limit in limits:
        limited = [kernel for kernel in kernels if re.match(limit.names, kernel.name)]
        if not limited:
            yield f"no kernel's name matches {limit.names}"
        yield from (f"{kernel.name}: {breach}" for kernel in limited for breach in limit.breaches(kernel))


def interpreter_breaches(ptx: str) -> Iterator[str]:
    """Its exp and log have FFMAs of their own. But only in PTX without a rounding mode may more be made."""
    interpreters = [entry for entry in ptx.split(".entry ") if re.match(r"\w*10map_kernelIf", entry)]
    if not interpreters:
        yield "there is no PTX of map_kernel; configure with -DCMAKE_CUDA_ARCHITECTURES=90"
    if any(re.search(r"\b(add|sub|mul)\.f32", entry) for entry in interpreters):
        yield "map_kernel may fuse a product with a sum, so a formula's bits would change once it is compiled"


def output_of(*command: str | Path, text: str | None = None) -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def short_name(declaration: str) -> str:
    name = re.sub(r"\(anonymous namespace\)::|wick::(kernels::)?|^void ", "", declaration)
    name = re.sub(r"\(Activation\)(\d)", lambda match: ACTIVATIONS[int(match[1])], name)
    return name.split("(")[0].replace(", ", ",").replace(" >", ">")


def read_kernels(file: Path) -> list[Kernel]:
    text = output_of("cuobjdump", "-res-usage", "-sass", "-arch", "sm_90", file)
    usage = {s: (int(r), int(k)) for s, r, k in re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)", text)}
    parts = re.split(r"Function : (\S+)", text)
    symbols, bodies = parts[1::2], parts[2::2]
    names = map(short_name, output_of("c++filt", text="\n".join(symbols)).splitlines())
    kernels = []
    for name, symbol, body in zip(names, symbols, bodies, strict=True):
        code = [
            Instruction(int(at, 16), op, args, bool(guard))
            for at, guard, op, args in INSTRUCTION.findall(body)
            if op != "NOP"
        ]
        kernels.append(Kernel(name, code, *usage[symbol]))
    return sorted(kernels, key=lambda kernel: kernel.name)


def compile_formulas(program: Path) -> list[Kernel]:
    """All have one name, so each gets its file's."""
    if not program.exists():
        sys.exit(f"{program} is missing; build the tests, or name the file to check")
    kernels = []
    with tempfile.TemporaryDirectory() as folder:
        output_of(program, folder)
        for file in sorted(Path(folder).iterdir()):
            (kernel,) = read_kernels(file)
            kernel.name = f"formula {file.stem}"
            kernels.append(kernel)
    return kernels


def print_table(kernels: list[Kernel]) -> None:
    width = max((len(kernel.name) for kernel in kernels), default=0)
    print(f"{'kernel':{width}}  registers  instructions  loops: instructions/loads+stores (in flight)")
    for kernel in kernels:
        loops = "  ".join(
            f"{loop.longest_path()}/{loop.count('LDG')}+{loop.count('STG')} ({loop.loads_in_flight()})"
            for loop in kernel.wide_loops
        )
        print(f"{kernel.name:{width}}  {kernel.registers:9}  {kernel.size:12}  {loops}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, nargs="?", help="with code for sm_90")
    parser.add_argument("--match", metavar="REGEX", help="also print the figures of the kernels that match")
    options = parser.parse_args()

    file = options.file or Path("build/libwick.a")
    kernels, limits = read_kernels(file), LIMITS
    if not kernels:
        sys.exit(f"{file} has no code for sm_90; configure with -DCMAKE_CUDA_ARCHITECTURES=90")
    if options.file is None:
        kernels += compile_formulas(Path("build/bin/wick-compile-formulas"))
        limits += FORMULA_LIMITS
    if options.match is not None:
        print_table([kernel for kernel in kernels if re.search(options.match, kernel.name)])
    if found := [*breaches(kernels, limits), *interpreter_breaches(output_of("cuobjdump", "-ptx", file))]:
        sys.exit("\n".join(found))
    print(f"All {len(kernels)} kernels are within the limits.")


if __name__ == "__main__":
    main()
