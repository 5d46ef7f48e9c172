"""The guide's call of a trained model from Python."""

import re
import struct
import sys
from pathlib import Path

from harness import AppTest, main
from onnx_run_test import FLOAT, field, node, port

PAGE = Path(__file__).resolve().parents[2] / "docs/guide/shipping.md"
INT64 = 7


def weight(name, *column):
    sizes = field(1, len(column)) + field(1, 1)
    values = struct.pack(f"<{len(column)}f", *column)
    return field(5, field(8, name) + sizes + field(2, FLOAT) + field(9, values))


class Guide(AppTest):
    def test_the_sample_passes_both_inputs(self):
        """The model has the inputs of the guide's, which the test `readme` trains and checks."""
        parts = [
            weight("rates", 3, -1),
            weight("premiums", 1000, 2000, 3000, 4000),
            node("MatMul", ["input0", "rates"], "base"),
            node("Gather", ["premiums", "input1"], "premium"),
            node("Add", ["base", "premium"], "output"),
            port(11, "input0", FLOAT, "batch", 2),
            port(11, "input1", INT64, "batch"),
            port(12, "output", FLOAT, "batch", 1),
        ]
        run = (project := self.new_path()) / "runs/houses"
        run.mkdir(parents=True)
        (run / "model.onnx").write_bytes(field(7, b"".join(parts)) + field(8, field(2, 17)))
        (sample,) = re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text())
        printed = self.succeeds(self.spawn([sys.executable, "-c", sample], cwd=project)).stdout
        self.assertEqual(printed, "[[2280.]]\n")


if __name__ == "__main__":
    main()
