# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/packages.sh

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the comment at the top of the running script, if the arguments ask for help.
offer_help() {
  [[ ${1-} == -h || ${1-} == --help ]] || return 0
  sed -n '2,/^$/s/^# \?//p' "scripts/${0##*/}"
  exit 0
}

# Configures the default preset into build/, with the given CMake options.
configure_default() {
  local fresh=()
  # Plain `cmake -B build` leaves a Makefile build, which CMake won't turn into the preset's Ninja one.
  if grep -qs '^CMAKE_GENERATOR:INTERNAL=Unix Makefiles' build/CMakeCache.txt; then fresh=(--fresh); fi
  cmake --preset default "${fresh[@]}" "$@"
}

# Whether the configured default build found a CUDA toolkit with cuDNN.
found_cuda() {
  grep -q 'WICK_HAS_CUDA 1' build/include/wick/config.h
}
