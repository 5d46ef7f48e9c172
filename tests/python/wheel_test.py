"""The installed package as a whole."""

import ast
import importlib.metadata
import subprocess
import sys
import unittest
from pathlib import Path

import wick
from harness import BIN, main
from tool import ToolTest

PACKAGE = Path(wick.__file__).parent
PHOTOS = Path(__file__).parents[1] / "apps/first_release/jpegs/photos"
# What a host may lack, besides the libraries in the package's lazy/.
LINKED = ("libgomp.so", "libfmt.so", "libgloo.so", "libmd.so", "libmpi.so")


def can_mount():
    return subprocess.run(["unshare", "--mount", "true"], capture_output=True, check=False).returncode == 0


class Package(ToolTest):
    def python(self, code, *arguments, prefix=()):
        return self.succeeds(self.spawn([*prefix, sys.executable, "-c", code, *arguments])).stdout

    def test_the_command_and_the_package_have_one_version(self):
        self.assertEqual(wick.__version__, importlib.metadata.version("wick"))
        printed = self.succeeds(self.spawn([BIN / "wick", "--version"])).stdout
        self.assertEqual(printed, f"wick {wick.__version__}\n")
        self.fails(self.wick("train", "--epoks"), "--epoks", code=2)

    def test_importing_is_quick_and_brings_neither_numpy_nor_pytorch(self):
        code = "import sys, time; now = time.process_time; start = now(); import wick"
        code += "; print(now() - start, *sys.modules)"
        seconds, *modules = self.python(code).split()
        self.assertLess(float(seconds), 0.1)
        self.assertFalse({"numpy", "torch"} & set(modules))

    def test_the_stub_has_the_extensions_names(self):
        def names(owner):
            return {name for name in vars(owner) if not name.startswith("_")}

        stub = ast.parse((PACKAGE / "_core.pyi").read_text()).body
        declared = {node.name: node for node in stub if isinstance(node, ast.ClassDef | ast.FunctionDef)}
        declared |= {node.target.id: node for node in stub if isinstance(node, ast.AnnAssign)}
        self.assertEqual(declared.keys(), names(wick._core))
        for name, node in declared.items():
            if isinstance(node, ast.ClassDef):
                members = {each.name for each in node.body if isinstance(each, ast.FunctionDef)}
                self.assertEqual(
                    {each for each in members if each[0] != "_"}, names(getattr(wick._core, name))
                )
        self.assertTrue((PACKAGE / "py.typed").exists())

    @unittest.skipUnless(
        (PACKAGE.parent / "wick.libs").exists(), "only scripts/build-wheel adds the libraries"
    )
    @unittest.skipUnless(can_mount(), "hiding libraries needs a mount namespace")
    def test_it_trains_and_predicts_on_a_host_without_its_libraries(self):
        known = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True).split()
        found = [*(Path(word) for word in known if word[0] == "/"), *Path(sys.base_prefix, "lib").iterdir()]
        names = (*LINKED, *(path.name for path in (PACKAGE / "lazy").iterdir()))
        hidden = {path.resolve() for path in found if path.name.startswith(names)}
        # In a namespace of its own, the process sees an empty file in the place of each. One process
        # mounts them all, since the mount program needs one of them itself.
        script = f"""if True:
            import ctypes, os, sys
            MS_BIND = ctypes.c_ulong(4096)
            for path in {list(map(bytes, hidden))!r}:
                assert ctypes.CDLL(None).mount(b"/dev/null", path, None, MS_BIND, None) == 0, path
            os.execv(sys.argv[1], sys.argv[1:])
        """
        prefix = ["unshare", "--mount", sys.executable, "-c", script]
        code = """if True:
            import pathlib, sys, wick
            small = dict(model="thin_net", width=2, image_size=20, epochs=1, device="cpu")
            run = wick.train(data=sys.argv[1], nproc=2, **small)
            print(wick.load(run).predict(sorted(pathlib.Path(sys.argv[1]).glob("*/*"))).shape)
            print(pathlib.Path("/proc/self/maps").read_text())
        """
        printed = self.python(code, PHOTOS, prefix=prefix)
        self.assertIn(f"({len(list(PHOTOS.glob('*/*')))}, 2)", printed)
        for library in ("openmp/libgomp", "wick.libs/libjpeg", "wick.libs/libwebp"):
            self.assertIn(library, printed)
        doctor = self.spawn([*prefix, BIN / "wick", "doctor", "--device", "cpu"])
        for path in (PACKAGE / "lazy").iterdir():
            self.assertIn(
                f"wick.libs/{path.name.partition('.')[0].removesuffix('demux')}-",
                self.succeeds(doctor).stdout,
            )


if __name__ == "__main__":
    main()
