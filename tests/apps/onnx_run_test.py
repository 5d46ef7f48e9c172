"""`wick run` and `wick show`. The files' bytes are written here by hand."""

import ast
import struct
import zipfile

from harness import BIN, DEVICE, AppTest, cpu_only, main

FLOAT, INT32, BOOL = 1, 6, 9


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(tag, value):
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(tag << 3 | 2) + varint(len(value)) + value


def port(tag, name, kind, *sizes):
    shape = b"".join(field(1, field(1 if isinstance(size, int) else 2, size)) for size in sizes)
    return field(tag, field(1, name) + field(2, field(1, field(1, kind) + field(2, shape))))


def node(operator, inputs, output):
    return field(1, field(4, operator) + field(2, output) + b"".join(field(1, name) for name in inputs))


def model(*more_nodes):
    weight = field(8, "w") + field(1, 2) + field(1, 1) + field(2, FLOAT) + field(9, struct.pack("<2f", 1, 10))
    parts = [node("MatMul", "xw", "y"), node("Add", "nn", "twice"), node("Less", ["n", "twice"], "grows")]
    parts += [field(5, weight), port(11, "x", FLOAT, "rows", 2), port(11, "n", INT32, 2), *more_nodes]
    parts += [port(12, "y", FLOAT, "rows", 1), port(12, "twice", INT32, 2), port(12, "grows", BOOL, 2)]
    return (
        field(7, b"".join(parts)) + field(8, field(2, 17)) + field(14, field(1, "note") + field(2, "a\x1b"))
    )


def npy(kind, shape, layout, *values, fortran=False):
    header = repr({"descr": kind, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + struct.pack(layout, *values)


def arrays_in(path):
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            header, _, elements = archive.read(name)[10:].partition(b"\n")
            described = ast.literal_eval(header.decode())
            arrays[name.removesuffix(".npy")] = (described["descr"], described["shape"], elements)
    return arrays


X = npy("<f4", (2, 2), "<4f", 1, 2, 3, 4)
N = npy("<i4", (2,), "<2i", 3, 2**31 - 1)
RESULTS = {
    "y": ("<f4", (2, 1), struct.pack("<2f", 21, 43)),
    "twice": ("<i4", (2,), struct.pack("<2i", 6, -2)),
    "grows": ("<b1", (2,), b"\1\0"),
}


class RunAndShow(AppTest):
    def file_of(self, content):
        path = self.new_path()
        path.write_bytes(content)
        return path

    def start_run(self, arrays, *flags, content=None):
        inputs = self.new_path()
        with zipfile.ZipFile(inputs, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, array in arrays.items():
                archive.writestr(f"{name}.npy", array)
        path = self.file_of(content or model())
        return self.spawn([BIN / "wick", "run", path, "--device", DEVICE, "--inputs", inputs, *flags])

    def test_outputs_keep_their_types_however_numpy_saved_the_inputs(self):
        for arrays in (
            {"n": N, "x": X},
            {"arr_0": X, "arr_1": N},
            {
                "x": npy("<f8", (2, 2), "<4d", 1, 3, 2, 4, fortran=True),
                "n": npy(">i8", (2,), ">2q", 3, 2**31 - 1),
            },
        ):
            out = self.new_path()
            printed = self.succeeds(self.start_run(arrays, "--outputs", out)).stdout
            self.assertEqual(printed, "y: float32[2, 1]\ntwice: int32[2]\ngrows: bool[2]\n")
            self.assertEqual(arrays_in(out), RESULTS)

    @cpu_only
    def test_a_file_is_replaced_only_on_request(self):
        out = self.file_of(b"mine")
        self.fails(self.start_run({"x": X, "n": N}, "--outputs", out), "--overwrite")
        self.fails(
            self.start_run({"x": X}, "--outputs", out, "--overwrite"), "no array for the input n: int32[2]"
        )
        self.assertEqual(out.read_bytes(), b"mine")
        run = self.start_run({"x": X, "n": N}, "--outputs", out, "--overwrite", "--repeat", 3, "--profile")
        self.assertRegex(self.succeeds(run).stdout, r"took [\d.]+ ms in the median of 3[\s\S]*matmul")
        self.assertEqual(arrays_in(out), RESULTS)

    @cpu_only
    def test_what_it_cannot_run_gets_a_message(self):
        for changed, message in (
            ({"n": npy("<f4", (2,), "<2f", 1, 2)}, "the input n is int32, but its array is float32"),
            ({"n": npy("<i8", (2,), "<2q", 1, 2**31)}, "numbers outside -2147483648 to 2147483647"),
            ({"x": npy("<f4", (4,), "<4f", 1, 2, 3, 4)}, "is float32[rows, 2]"),
            ({"x": npy("|O", (1,), "<q", 0)}, "has the type |O"),
            ({"x": X[:-1]}, "cut short"),
        ):
            self.fails(self.start_run({"x": X, "n": N} | changed), message)
        self.fails(self.start_run({"x": X, "n": N}, content=model()[:50]), "cut short")

    @cpu_only
    def test_show(self):
        path = self.file_of(model())
        shown = self.succeeds(self.spawn([BIN / "wick", "show", path, "--size", "rows=7", "--steps"])).stdout
        for line in (
            "Input       x: float32[rows, 2]",
            "Output      twice: int32[2]",
            "Operators   1 Add, 1 Less, 1 MatMul",
            "Parameters  2",
            "Arithmetic  14 multiply-adds for x [7, 2], n [2]",
            "  y = MatMul(x, w)",
        ):
            self.assertIn(line, shown.splitlines())
        self.assertNotIn("\x1b", shown)
        self.fails(self.spawn([BIN / "wick", "show", path, "--size", "batch=7"]), "'batch'", code=2)

        lacking = self.file_of(model(node("Det", "x", "d"), node("DFT", "x", "f")))
        shown = self.fails(self.spawn([BIN / "wick", "show", lacking]), "the operators DFT, Det").stdout
        self.assertIn("1 DFT", shown)


if __name__ == "__main__":
    main()
