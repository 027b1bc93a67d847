# shellcheck shell=bash
# Sourced by the other scripts: finds or makes a toolchain, and builds with it.

STOKER_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Outside the checkout, so that every checkout shares one download.
STOKER_CACHE=${STOKER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/stoker}
STOKER_MACHINE=$(uname -s)-$(uname -m)
STOKER_CUDA=${STOKER_CUDA:-auto}
STOKER_PRESET=${STOKER_PRESET:-release}
STOKER_BUILD=$STOKER_ROOT/build
[[ $STOKER_PRESET == release ]] || STOKER_BUILD+=-$STOKER_PRESET
STOKER_JOBS=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

case $STOKER_MACHINE in
  Linux-x86_64 | Linux-aarch64 | Darwin-arm64) ;;
  MINGW* | MSYS* | CYGWIN*) fail "on Windows, run scripts\\demo.ps1 or scripts\\test.ps1 in PowerShell" ;;
  *) [[ -n ${LIBTORCH:-} ]] || fail "no LibTorch is published for $STOKER_MACHINE. Set LIBTORCH to one that you built." ;;
esac

# shellcheck source=toolchains/conda.sh
source "$STOKER_ROOT/scripts/toolchains/conda.sh"
# shellcheck source=toolchains/gpu.sh
source "$STOKER_ROOT/scripts/toolchains/gpu.sh"
# shellcheck source=toolchains/packed.sh
source "$STOKER_ROOT/scripts/toolchains/packed.sh"
# shellcheck source=toolchains/system.sh
source "$STOKER_ROOT/scripts/toolchains/system.sh"

select_own_libtorch() {
  [[ -e $LIBTORCH/share/cmake/Torch/TorchConfig.cmake ]] ||
    fail "LIBTORCH=$LIBTORCH has no share/cmake/Torch/TorchConfig.cmake. Point it at the folder that does."
  type -P cmake >/dev/null || fail "cmake is missing. Install CMake 3.25 or later, or unset LIBTORCH."
  [[ $STOKER_CUDA == auto ]] || echo "Stoker: LIBTORCH is set, so STOKER_CUDA has no effect" >&2
  [[ -z $gpu_cuda || -e $LIBTORCH/lib/libtorch_cuda.so ]] ||
    warn_of_unused_gpu "LIBTORCH=$LIBTORCH is built without CUDA. Point it at a CUDA build, or unset it."
  toolchain=("-DCMAKE_PREFIX_PATH=$(cd "$LIBTORCH" && pwd)")
}

select_conda_environment() {
  local prefix cuda=$STOKER_CUDA
  [[ $cuda != auto ]] || cuda=${gpu_cuda:-off}
  if [[ $cuda != off ]] && prefix=$(make_cuda_environment "$cuda"); then
    echo "Stoker: using conda-forge's LibTorch for CUDA $cuda. STOKER_CUDA=off chooses the CPU's." >&2
    toolchain=("-DCMAKE_CXX_COMPILER=$prefix/bin/g++" "-DSTOKER_NVCC=$prefix/bin/nvcc")
  else
    [[ $STOKER_CUDA != 1? ]] || exit 2
    [[ $cuda == off ]] || warn_of_unused_gpu "the environment for CUDA $cuda could not be made; see above. Set \
LIBTORCH to a CUDA build of your own, or STOKER_CUDA=off to stop trying."
    prefix=$(make_environment build "$STOKER_ROOT/environment.yml") || exit
    echo "Stoker: using conda-forge's LibTorch for the CPU$([[ $STOKER_MACHINE != Darwin-* ]] || echo ' and MPS')" >&2
    toolchain=("-DCMAKE_CXX_COMPILER=$prefix/bin/clang++" -DCMAKE_LINKER_TYPE=LLD)
    [[ $STOKER_MACHINE != Darwin-* ]] || toolchain=(-DCMAKE_CXX_COMPILER=/usr/bin/clang++)
  fi
  export PATH=$prefix/bin:$PATH
  toolchain=("-DCMAKE_PREFIX_PATH=$prefix" "${toolchain[@]}")
}

select_pypi_torch() {
  local prefix
  install_system_packages
  prefix=$(download_torch) || exit
  echo "Stoker: using PyPI's torch $STOKER_PYPI_TORCH" >&2
  [[ $STOKER_CUDA == auto ]] || echo "Stoker: there is no conda client, so STOKER_CUDA has no effect" >&2
  [[ $gpu_cuda != 12 ]] || warn_of_unused_gpu "it runs CUDA 12, and PyPI's torch needs 13. Install micromamba, or set \
LIBTORCH to a build for CUDA 12."
  [[ $STOKER_MACHINE != Darwin-* ]] || ! type -P brew >/dev/null || prefix+=";$(brew --prefix)"
  toolchain=("-DCMAKE_PREFIX_PATH=$prefix")
}

# Puts the toolchain on PATH, and sets `toolchain` to the CMake arguments that select it.
select_toolchain() {
  local gpu_cuda="" gpu_problem=""
  [[ $STOKER_CUDA =~ ^(auto|off|12|13)$ ]] || fail "STOKER_CUDA is '$STOKER_CUDA', but must be auto, off, 12 or 13"
  if [[ $STOKER_MACHINE == Darwin-* ]]; then
    [[ $STOKER_CUDA != 1? ]] || fail "STOKER_CUDA is $STOKER_CUDA, but macOS has no CUDA"
    xcode-select --print-path >/dev/null 2>&1 || fail "Apple's compiler is missing. Run: xcode-select --install"
  elif [[ $STOKER_CUDA == auto ]]; then
    inspect_gpu
  fi
  [[ -z $gpu_problem ]] || warn_of_unused_gpu "$gpu_problem"
  if [[ -n ${LIBTORCH:-} ]]; then
    select_own_libtorch
  elif can_make_environment build "$STOKER_ROOT/environment.yml"; then
    select_conda_environment
  else
    select_pypi_torch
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
