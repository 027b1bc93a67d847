# shellcheck shell=bash
# Sourced by the other scripts: finds or makes a toolchain, and builds with it.

STOKER_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Outside the checkout, so that every checkout shares one download.
STOKER_CACHE=${STOKER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/stoker}
STOKER_PRESET=${STOKER_PRESET:-release}
STOKER_BUILD=$STOKER_ROOT/build
[[ $STOKER_PRESET == release ]] || STOKER_BUILD+=-$STOKER_PRESET
STOKER_JOBS=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

# shellcheck source=toolchains/conda.sh
source "$STOKER_ROOT/scripts/toolchains/conda.sh"
# shellcheck source=toolchains/system.sh
source "$STOKER_ROOT/scripts/toolchains/system.sh"

# Puts the toolchain on PATH, and sets `toolchain` to the CMake arguments that select it.
select_toolchain() {
  local prefix
  if [[ -n ${LIBTORCH:-} ]]; then
    [[ -e $LIBTORCH/share/cmake/Torch/TorchConfig.cmake ]] ||
      fail "LIBTORCH=$LIBTORCH has no share/cmake/Torch/TorchConfig.cmake. Point it at the folder that does."
    type -P cmake >/dev/null || fail "cmake is missing. Install CMake 3.25 or later, or unset LIBTORCH."
    toolchain=("-DCMAKE_PREFIX_PATH=$(cd "$LIBTORCH" && pwd)")
  elif can_make_environment build "$STOKER_ROOT/environment.yml"; then
    prefix=$(make_environment build "$STOKER_ROOT/environment.yml") || exit
    export PATH=$prefix/bin:$PATH
    toolchain=("-DCMAKE_PREFIX_PATH=$prefix" "-DCMAKE_CXX_COMPILER=$prefix/bin/clang++" -DCMAKE_LINKER_TYPE=LLD)
  else
    install_system_packages
    prefix=$(download_torch) || exit
    toolchain=("-DCMAKE_PREFIX_PATH=$prefix")
  fi
  if type -P ninja >/dev/null; then
    toolchain+=(-G Ninja)
  fi
}

# configure [CMAKE_ARGUMENT...]
configure() {
  local stamp=$STOKER_BUILD/toolchain.txt output
  select_toolchain
  # With your own libraries, only scripts/test needs GoogleTest.
  [[ -z ${LIBTORCH:-} ]] || set -- -DSTOKER_BUILD_TESTS=OFF "$@"
  # CMake remembers where it found packages, so another toolchain needs a fresh cache.
  [[ -e $stamp && $(<"$stamp") == "${toolchain[*]}" ]] || set -- --fresh "$@"
  output=$(cmake -S "$STOKER_ROOT" --preset "$STOKER_PRESET" "${toolchain[@]}" "$@" 2>&1) ||
    fail "CMake could not configure the build:"$'\n'"$output"
  grep 'Stoker: ' <<<"$output" >&2 || true
  echo "${toolchain[*]}" >"$stamp"
}

# build TARGET [CMAKE_ARGUMENT...]
build() {
  configure "${@:2}"
  cmake --build "$STOKER_BUILD" --target "$1" --parallel "$STOKER_JOBS"
}

# run_python ARGUMENT...: Python with Hugging Face, on the same LibTorch build as environment.yml.
run_python() {
  local prefix
  prefix=$(make_environment python "$STOKER_ROOT/scripts/python-environment.yml") || exit
  "$prefix/bin/python" "$@"
}
