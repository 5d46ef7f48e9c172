"""Unpacks the archive elsewhere, and uses it. It leaves the examples in WICK_BIN, for examples_test.py."""

import os
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

from consumer import CMAKE, PROGRAM, SOURCE, ConsumerTest, files_under
from files import samples
from harness import BIN, main, mpirun, needs_mpi
from pictures import png

BUILD = Path(os.environ["WICK_BUILD"])

# The opt-in headers, and what they alone may include.
FOREIGN = {"mpi.h": {"mpi.h"}, "launch.h": {"cuda_runtime.h"}, "cuda_check.h": {"cuda_runtime_api.h"}}

RUDE = re.compile(
    r"_?exit|_Exit|quick_exit|MPI_Abort|signal|sigaction|raise|setenv|putenv|setlocale|chdir|s?rand"
    r"|stdout|stderr|(__)?v?f?printf(_chk)?|f?puts|perror|std::w?(cout|cerr|clog)|fmt::v\d+::vprint.*"
)


class PackageTest(ConsumerTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        packed = cls.root / "packed"
        cpack = [CMAKE.with_name("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B", packed]
        subprocess.run(cpack, check=True, stdout=subprocess.DEVNULL)
        (archive,) = packed.glob("wick-*.tar.gz")
        with tarfile.open(archive) as contents:
            contents.extractall(cls.root)
        cls.prefix = (cls.root / archive.name.removesuffix(".tar.gz")).rename(cls.root / "moved tree")
        cls.where = f"-DCMAKE_PREFIX_PATH={cls.prefix}"
        cls.include = cls.prefix / "include"
        cls.headers = sorted(cls.include.rglob("*.h"))

    def symbols(self, *options):
        """libwick.a's, as (object, kind, name)."""
        (library,) = self.prefix.rglob("libwick.a")
        listing = self.output_of("nm", "--print-file-name", "--demangle", *options, library)
        symbols = re.findall(r"\.a:([^:]+):\w* +(\w) (.+)", listing)
        self.assertGreater(len(symbols), 100)
        return symbols

    def test_the_package_names_neither_the_source_nor_the_build(self):
        files = [*self.prefix.rglob("*.cmake"), *self.prefix.rglob("*.pc")]
        self.assertGreater(len(files), 3)
        for path in files:
            # A dependency may have been unpacked into .cache/, and is looked for there last.
            text = path.read_text().replace(f"{SOURCE}/.cache/", "")
            self.assertNotIn(f"{SOURCE}/", text, path)
            self.assertNotIn(f"{BUILD}/", text, path)

    def test_public_headers_include_no_dependency(self):
        for path in self.headers:
            included = set(re.findall(r'^ *# *include *[<"](.+)[>"]', path.read_text(), re.MULTILINE))
            foreign = {name for name in included if not re.fullmatch(r"[a-z_]+|stdint\.h|wick/.+", name)}
            self.assertEqual(foreign, FOREIGN.get(path.name, set()), path)
            if path.name not in FOREIGN:
                self.assertFalse({Path(name).name for name in included} & FOREIGN.keys(), path)

    def test_each_header_compiles_alone(self):
        plain = [path for path in self.headers if path.name not in FOREIGN]
        self.assertIn(self.include / "wick/wick.h", plain)
        flags = ["-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        sources = [Path(f"{self.new_path()}.cpp") for _ in plain]
        for source, header in zip(sources, plain, strict=True):
            source.write_text(f"#include <{header.relative_to(self.include)}>\n")
        self.output_of(os.environ["CXX"], *flags, "-I", self.include, *sources)

    def test_the_library_has_no_call_that_exits_prints_or_changes_the_process(self):
        rude = {(file, name) for file, _, name in self.symbols("--undefined-only") if RUDE.fullmatch(name)}
        # Both are Communicator::abort(), which only a program calls.
        self.assertEqual(rude - {("mpi_messenger.cpp.o", "MPI_Abort")}, {("communicator.cpp.o", "_Exit")})

    def test_the_library_defines_no_name_that_could_clash(self):
        strong = [name for _, kind, name in self.symbols("--extern-only") if kind in "TDBR"]
        self.assertEqual([name for name in strong if not re.search(r"wick::|4wick|^__", name)], [])

    def test_a_consumer_of_three_lines_trains(self):
        build = self.configure(self.project("find_package(wick 0.1 REQUIRED)", *PROGRAM), self.where)
        commands = self.build(build, "--verbose")
        self.assert_trains(build / "train")
        self.assertEqual(len(re.findall(r" -(?:I|isystem)", self.compile_command(build, "main.cpp"))), 1)
        self.assertNotRegex(commands, r"whole-archive|libcurl")
        # Development packages bring the names without a version.
        self.assertIn("libz.so.", commands)
        self.assertNotRegex(commands, r"lib(fmt|z|archive|mpi|dnnl|cudart|cublas|cudnn|nccl)\.so\s")

    def test_the_archive_has_the_files_that_are_installed(self):
        self.output_of(CMAKE, "--install", BUILD, "--prefix", installed := self.new_path())
        self.assertEqual(files_under(self.prefix), files_under(installed))

    def test_an_app_builds_on_the_trainer_and_both_fit_in_a_shared_library(self):
        source = self.project(
            "find_package(wick REQUIRED COMPONENTS trainer)",
            "find_package(wick REQUIRED)",
            f'add_library(app SHARED "{SOURCE}/apps/mnist.cpp")',
            "target_link_libraries(app PRIVATE wick::trainer)",
            "file(TOUCH empty.cpp)",
            "add_executable(start empty.cpp)",
            "target_link_libraries(start PRIVATE app)",
        )
        build = self.configure(source, self.where)
        self.build(build)
        self.assert_app_trains(build / "start", ranks=1)

    def built_with_pkg_config(self, compiler, example, package):
        (folder,) = self.prefix.rglob("pkgconfig")
        flags = self.output_of("pkg-config", "--cflags", "--libs", package, env={"PKG_CONFIG_PATH": folder})
        program, usual = self.new_path(), shlex.split(f"{os.environ['CXXFLAGS']} {os.environ['LDFLAGS']}")
        self.output_of(
            os.environ["CXX"],
            *usual,
            *compiler,
            SOURCE / "apps/examples" / example,
            "-xnone",
            *shlex.split(flags),
            f"-Wl,-rpath,{folder.parent}",
            "-o",
            program,
        )
        self.assertNotRegex(
            self.output_of("ldd", program), r"lib(cud|cublas|curl|nccl|mpi|archive|icu)|not found"
        )
        return program

    def test_predictors_build_with_pkg_config_and_need_no_large_library(self):
        out = self.new_path()
        self.output_of(
            self.prefix / "bin/wick-mnist", *self.command("mnist", "--limit-train", 200, out=out)[1:]
        )
        ((label, pixels),) = samples(1, 784, seed=9)
        (picture := self.new_path()).write_bytes(png(28, 28, pixels))
        in_cpp = self.built_with_pkg_config(["-std=c++20"], "inference.cpp", "wick")
        libraries = re.findall(r"=> (/.*) \(0x", self.output_of("ldd", in_cpp))
        self.assertLess(sum(Path(path).stat().st_size for path in libraries), 60e6)
        printed = self.output_of(in_cpp, out / "mnist_cnn.pt", picture)  # It loads libarchive for this.
        self.assertIn(f": {label} (", printed)

        in_c = self.built_with_pkg_config(
            ["-xc", "-std=c99", "-Wall", "-Wpedantic", "-Werror"], "predict.c", "wick-predict"
        )
        chance = float(re.search(r"\((.*)%", printed)[1])
        self.assertEqual(self.output_of(in_c, out, picture), f"{picture}: {label} ({chance:.1f}%)\n")
        failed = self.spawn([in_c, out, "absent.png"])
        self.assertEqual(failed.wait(), 1)
        self.assertIn("absent.png", failed.stderr)

    def test_what_is_missing_is_named(self):
        def error_of(prefix, components):
            source = self.project(f"find_package(wick REQUIRED {components})")
            process = self.spawn(
                [CMAKE, "-S", source, "-B", self.new_path(), f"-DCMAKE_PREFIX_PATH={prefix}"]
            )
            return " ".join(process.stderr.split()) if process.wait() else None

        self.assertIn("no component named tutor", error_of(self.prefix, "tutor"))
        other = shutil.copytree(self.prefix, self.new_path(), ignore=shutil.ignore_patterns("bin"))
        (config,) = other.rglob("wick-config.cmake")
        config.write_text(config.read_text().replace("libmd.", "libabsent."))
        self.assertIsNone(error_of(other, ""))
        self.assertRegex(error_of(other, "trainer"), "wick::trainer needs .* not found: libabsent")
        config.write_text(config.read_text().replace("libz.", "libgone."))
        self.assertRegex(error_of(other, ""), "wick::wick needs .* not found: libgone")

    def assert_app_trains(self, program, ranks):
        out = self.new_path()
        words = [program, *self.command("mnist", "--limit-train", 200, out=out)[1:]]
        run = self.spawn(mpirun(*[words] * ranks) if ranks > 1 else words, out, env={"LD_LIBRARY_PATH": None})
        losses = self.succeeds(run).losses()
        self.assertLess(min(losses[-5:]), losses[0] / 4)

    @needs_mpi
    def test_the_apps_train_under_mpirun(self):
        self.assert_app_trains(self.prefix / "bin/wick-mnist", ranks=2)

    def test_the_examples_build(self):
        shutil.rmtree(BIN, ignore_errors=True)
        self.build(self.configure(self.prefix / "share/doc/wick/apps/examples", self.where, build=BIN))
        for example in ("inference", "training_loop", "distributed", "custom_layer", "own_task"):
            self.assertTrue((BIN / example).is_file(), example)


if __name__ == "__main__":
    main()
