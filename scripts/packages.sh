# shellcheck shell=bash disable=SC2034
# Every package that the scripts install, by its name in Debian 12 and Ubuntu 24.04. The CUDA toolkit, cuDNN
# and NCCL are NVIDIA's: wick uses them if they are there.

build_packages=(g++ cmake ninja-build ccache libfmt-dev nlohmann-json3-dev zlib1g-dev libcli11-dev
  libbenchmark-dev libstb-dev libdnnl-dev libopenmpi-dev openmpi-bin libarchive-dev libcurl4-openssl-dev libmd-dev
  libgloo-dev libjpeg-dev libwebp-dev libtiff-dev libcsv-dev libutf8proc-dev libprotozero-dev libpcre2-dev)
test_packages=(catch2 libboost-context-dev iproute2 pkgconf python3 python3-venv)
clang_packages=(clang-19 libomp-19-dev libclang-rt-19-dev llvm-19)
aarch64_packages=(g++-aarch64-linux-gnu qemu-user)
slurm_packages=(slurmctld slurmd slurm-client munge)
quickstart_packages=(dataset-fashion-mnist)
lint_packages=(git python3-dev clang-format-19 clang-tidy-19 libomp-19-dev shellcheck)
lint_python_packages=(ruff==0.14.0 mypy==1.18.2)
manual_packages=(git doxygen python3-venv)
manual_python_packages=(zensical==0.1.1)
onnx_python_packages=(onnx==1.24.0 onnxruntime==1.32.0)
wheel_python_packages=(numpy nanobind==3.1.0 auditwheel==6.8.2 patchelf==0.19.3.0)
backend_python_packages=(pytest==9.2.0)
disassembler_python_packages=(nvidia-cuda-cuobjdump==13.5.76 nvidia-cuda-nvdisasm==13.5.76)
# From conda-forge, since Debian 12 has only oneDNN 2.6 and Catch2 2.13.
conda_packages=('onednn=3.13=omp*' catch2=3.4)
# conda-forge's PyTorch comes without NVIDIA's libraries, which PyPI's would bring along.
pytorch_packages=(python=3.12 'pytorch=*=cpu_mkl*' safetensors numpy pillow)

# Installs those of the given packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get, so nothing is installed. wick needs the likes of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -cx installed) != 0 ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Installs the given packages from PyPI into a virtual environment, the first argument, unless they are there.
install_python_packages() {
  local folder=$1
  shift
  [[ $(cat "$folder/installed" 2>/dev/null) != "$*" ]] || return 0
  echo "Installing into $folder: $*"
  python3 -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
  echo "$*" >"$folder/installed"
}

# Installs packages from conda-forge, unless they are there. The first argument names their folder in .cache.
install_conda_packages() {
  local prefix=$PWD/.cache/$1
  shift
  [[ $(cat "$prefix/installed" 2>/dev/null) != "$*" ]] || return 0
  command -v micromamba >/dev/null ||
    fail "micromamba installs $*, but it is not on the PATH; see https://mamba.readthedocs.io"
  echo "Installing into $prefix: $*"
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" ||
    fail "micromamba could not install $*"
  echo "$*" >"$prefix/installed"
}

# Unpacks the arm64 builds of wick's libraries into .cache/arm64, unless they are there. apt works in a folder of its
# own for this, so the host's packages stay as they are.
install_arm64_libraries() {
  local root=$PWD/.cache/arm64 package packages=(catch2 libgomp1 libstdc++6)
  for package in "${build_packages[@]}"; do
    case $package in
      libbenchmark-dev | libdnnl-dev | libgloo-dev | libopenmpi-dev) ;;
      *-dev) packages+=("$package") ;;
    esac
  done
  [[ $(cat "$root/installed" 2>/dev/null) != "${packages[*]}" ]] || return 0

  echo "Unpacking into $root: ${packages[*]}"
  rm -rf "$root"
  mkdir -p "$root"/apt/{lists,archives}/partial
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State=$root/apt" -o Dir::State::status=/dev/null -o "Dir::Cache=$root/apt")
  "${apt[@]}" update || true
  "${apt[@]}" install --download-only --no-install-recommends "${packages[@]}" ||
    fail "apt's sources must have packages for arm64, as Debian's do"
  for package in "$root"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$root" || fail "could not unpack $package"
  done
  rm -r "$root/apt"

  # A link with an absolute path would lead to the host's files.
  local link
  while IFS= read -r -d '' link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
  done < <(find "$root" -lname '/*' -print0)
  echo "${packages[*]}" >"$root/installed"
}
