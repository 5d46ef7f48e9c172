"""Plants faults in a page, and checks that the compiler names the line of each and of nothing else."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from samples import extract

# A line with BAD must be reported.
FAULTS = """
```cpp
#include <vector>

optimizer.zero_grad();
optimizer.BAD();
```
<!-- given: Tensor x;
int y = BAD; -->
<!-- sample: declarations -->
```cpp
Tensor twice(const Tensor& value) { return value * 2; }
```
1. In a list:
   ```cpp
   twice(x).BAD();
   ```

<!-- sample: table -->
| PyTorch | wick |
|---|---|
| `x.sum()` | `x.sum()`, `x.mean()` |
| `x.sum()` | `x.sum()`, `x.BAD()` |
| `nn.Linear(n)` | `nn::Linear(BAD)` |

<!-- sample: needs MPI -->
```cpp
optimizer.BAD_with_a_feature();
```
<!-- sample: needs CUDA -->
```cpp
left_out();
```
<!-- sample: file mine/mine.h -->
```cpp
int mine();
```
```cpp
#include <wick/mine/mine.h>
int main() {
  return mine() + epoch;  // BAD: a program has no surroundings.
}
```
"""

ESCAPES = """
```BAD
```
<!-- sample: needs magic -->
```cpp
BAD
```

    model.BAD();

<!-- sample: save saved.c -->
```c
int saved;
```

<!-- sample: declarations BAD -->
Prose.

```cpp BAD, and never closed
"""

PRIVATE = """
```cpp
#include <wick/core/tensor_impl.h>  // BAD
```
"""


class SamplesTest(unittest.TestCase):
    def check(self, text):
        with tempfile.TemporaryDirectory() as folder:
            page, out = Path(folder, "page.md"), Path(folder, "out")
            page.write_text(text)
            command = [os.environ["WICK_CXX"], "-std=c++20", "-fsyntax-only", *extract(out, {"MPI"}, [page])]
            command += ["-I", os.environ["WICK_PUBLIC_HEADERS"], "-I", out / "include"]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
        reported = {int(line) for line in re.findall(r"page\.md:(\d+):\d+: (?:fatal )?error", result.stderr)}
        planted = {number for number, line in enumerate(text.splitlines(), start=1) if "BAD" in line}
        self.assertEqual(reported, planted, result.stderr)
        self.assertNotEqual(result.returncode, 0)

    def test_stale_samples_fail_at_their_lines(self):
        self.check(FAULTS)

    def test_no_block_escapes(self):
        self.check(ESCAPES)

    def test_private_headers_are_out_of_reach(self):
        self.check(PRIVATE)


if __name__ == "__main__":
    unittest.main()
