"""Where gpu-check gets its programs and data: from a build of the repository, or from a bundle."""

import gzip
import importlib.util
import io
import json
import lzma
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
DEBIAN_DATA = Path("/usr/share/datasets/fashion-mnist")
DATA_FILES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
ARCHIVE = "contents.tar.xz"
MANIFEST = "manifest.json"
MOST_BYTES = 50 << 20
# The images take more of that than the programs do.
MOST_SAMPLES = 50_000
# The C library belongs to the host's loader, and NVIDIA's libraries are far too large to carry.
HOST_LIBRARIES = re.compile(r"lib(c|m|dl|rt|util|pthread|resolv|cudart|cublas\w*|cudnn\w*|nccl)\.so")


class BundleError(Exception):
    pass


@dataclass
class Contents:
    programs: Path
    data: Path
    dataset: str
    origin: str


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def from_repository(root: Path, programs: Path | None, needs_data: bool) -> Contents:
    """Builds the default preset, unless there are programs already."""
    if programs is None:
        packages = (
            '"${build_packages[@]}" "${test_packages[@]}"' + ' "${quickstart_packages[@]}"' * needs_data
        )
        build = f"""source scripts/common.sh
            install_packages {packages}
            configure_default
            found_cuda || fail "no CUDA toolkit with cuDNN was found"
            cmake --build build --parallel "$(nproc)" """
        subprocess.run(["bash", "-c", build, "gpu-check"], cwd=root, check=True)
    try:
        commit = output_of("git", "-C", root, "describe", "--always", "--dirty").strip()
    except (OSError, subprocess.CalledProcessError):
        commit = "unknown"
    origin = f"The programs in {programs}" if programs else f"Built from commit {commit}"
    return Contents(programs or root / "build/bin", DEBIAN_DATA, "fashion-mnist", origin)


def first_samples(idx: bytes) -> bytes:
    count, header = int.from_bytes(idx[4:8], "big"), 4 + 4 * idx[3]
    if count <= MOST_SAMPLES:
        return idx
    end = header + (len(idx) - header) // count * MOST_SAMPLES
    return idx[:4] + MOST_SAMPLES.to_bytes(4, "big") + idx[8:end]


def pack_data(source: Path, archive: tarfile.TarFile, folder: str) -> None:
    """Unzipped, since the archive's own compression is tighter."""
    for name in DATA_FILES:
        found = [file for file in (source / f"{name}.gz", source / name) if file.is_file()]
        if not found:
            raise BundleError(f"{source} has no {name} or {name}.gz; name the folder that does with --data")
        content = found[0].read_bytes()
        if found[0].suffix == ".gz":
            content = gzip.decompress(content)
        content = first_samples(content)
        member = tarfile.TarInfo(f"{folder}/{name}")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))


def libraries_of(program: Path) -> dict[str, str]:
    linked = re.findall(r"^\s*(\S+) => (/.*) \(0x", output_of("ldd", program), re.MULTILINE)
    return {name: path for name, path in linked if not HOST_LIBRARIES.match(name)}


def slimmed(name: str, path: str, scratch: Path) -> Path:
    """Large libraries that the check never uses get stand-ins, so that the programs still load."""
    if icu := re.fullmatch(r"libicudata\.so\.(\d+)", name):
        # These tables come with libarchive's XML formats, which wick never reads.
        source = f"char icudt{icu[1]}_dat[64];"
    elif name.startswith("libdnnl.so"):
        # oneDNN is a peer of the CPU's kernels alone. Its status 3 means "unimplemented".
        functions = re.findall(r" T (dnnl_\w+)", output_of("nm", "--dynamic", path))
        source = "".join(f'extern "C" int {function}() {{ return 3; }}' for function in functions)
    else:
        return Path(path)
    compiler = [os.environ.get("CXX", "c++"), "-x", "c++", "-", "-shared", f"-Wl,-soname,{name}"]
    subprocess.run([*compiler, "-o", scratch / name], input=source.encode(), check=True)
    return scratch / name


def pack_programs(source: Path, archive: tarfile.TarFile) -> None:
    others = [
        program
        for kind in ("cifar*", "gpt2", "test-*", "bench")
        for program in sorted(source.glob(f"wick-{kind}"))
    ]
    # The fuzzer of file readers has no use for a GPU.
    programs = [source / "wick-mnist", *(program for program in others if program.name != "wick-test-fuzz")]
    libraries = {name: path for program in programs for name, path in libraries_of(program).items()}
    # These are loaded at their first use, so ldd doesn't list them.
    for path in re.findall(
        rb"/[\w/.+-]*/lib(?:archive|jpeg|webpdemux|tiff|csv|utf8proc|pcre2-8)\.so[.\d]*",
        programs[0].read_bytes(),
    ):
        lazy = Path(os.fsdecode(path))
        libraries |= {lazy.name: str(lazy)} | libraries_of(lazy)
    with tempfile.TemporaryDirectory() as scratch:
        for program in programs:
            stripped = Path(scratch) / program.name
            output_of("strip", "-o", stripped, program)
            archive.add(stripped, f"bin/{program.name}")
        for name, path in libraries.items():
            archive.add(slimmed(name, path, Path(scratch)), f"lib/{name}")


def write_archive(contents: Contents, target: Path) -> None:
    # Each program holds a copy of wick, which a large dictionary stores only once. The filter for x86
    # code would make those copies' calls differ.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 64 << 20}]
    with (
        lzma.open(target, "wb", filters=filters) as compressed,
        tarfile.open(fileobj=compressed, mode="w", dereference=True) as archive,
    ):
        pack_data(contents.data, archive, contents.dataset)
        pack_programs(contents.programs, archive)


def pack(contents: Contents, folder: Path) -> None:
    """Makes the folder whole or not at all."""
    if folder.exists() and any(folder.iterdir()):
        raise BundleError(f"{folder} is not empty")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / "bundle"
        draft.mkdir()
        write_archive(contents, draft / ARCHIVE)
        for script in ("gpu-check", "gpu_bundle.py", "gpt2_runs.py", "gpt2_scaling.py"):
            shutil.copy(Path(__file__).with_name(script), draft)
        shutil.copytree(
            Path(__file__).with_name("pytorch"),
            draft / "pytorch",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        (draft / MANIFEST).write_text(json.dumps({"dataset": contents.dataset, "origin": contents.origin}))
        size = sum(file.stat().st_size for file in draft.rglob("*") if file.is_file())
        if size > MOST_BYTES:
            raise BundleError(
                f"the bundle would take {size / 2**20:.1f} MiB, which is more than {MOST_BYTES >> 20}"
            )
        draft.rename(folder)
    print(f"{folder} takes {size / 2**20:.1f} MiB. Copy it to the GPU's host, and run its gpu-check there.")


def is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def unpack(folder: Path, work: Path) -> Contents:
    """A carried library is kept only if the host lacks it. Open MPI's, above all, must match mpirun."""
    # Python decompresses, since a bare host may have no xz.
    subprocess.run(
        ["tar", "-x", "--no-same-owner"],
        cwd=work,
        input=lzma.decompress((folder / ARCHIVE).read_bytes()),
        check=True,
    )
    on_host = set(re.findall(r"^\s*(\S+) \(", output_of("/sbin/ldconfig", "-p"), re.MULTILINE))
    for library in (work / "lib").glob("*"):
        if library.name in on_host:
            library.unlink()
    prefer_libraries(work / "lib")
    manifest = json.loads((folder / MANIFEST).read_text())
    return Contents(work / "bin", work / manifest["dataset"], manifest["dataset"], manifest["origin"])


def prefer_libraries(carried: Path) -> None:
    """After the user's own: the carried libraries, PyTorch's copies of NVIDIA's, and the toolkit's."""
    nvidia = importlib.util.find_spec("nvidia")
    packages = (nvidia and nvidia.submodule_search_locations) or []
    from_pip = [folder for package in packages for folder in sorted(Path(package).glob("*/lib"))]
    folders = [os.environ.get("LD_LIBRARY_PATH"), carried, *from_pip, TOOLKIT / "lib64"]
    os.environ["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in folders if folder)
