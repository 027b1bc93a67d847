# shellcheck shell=bash
# Sourced by the other scripts: finds or makes a toolchain, and builds with it.

STOKER_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Outside the checkout, so that every checkout shares one download.
STOKER_CACHE=${STOKER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/stoker}
STOKER_PRESET=${STOKER_PRESET:-release}
STOKER_BUILD=$STOKER_ROOT/build
[[ $STOKER_PRESET == release ]] || STOKER_BUILD+=-$STOKER_PRESET

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

find_conda_client() {
  local client
  for client in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    type -P "$client" && return
  done
  fail "found none of micromamba, mamba and conda. Do one of these:
  1. Install micromamba, a single file (https://mamba.readthedocs.io, or 'brew install micromamba'),
     and run this script again. It then sets up everything else.
  2. To build with a LibTorch of your own, install a C++20 compiler, CMake 3.25, fmt, spdlog, nlohmann_json,
     CLI11 and GoogleTest. On Debian or Ubuntu:
       apt install g++ cmake ninja-build ccache libfmt-dev libspdlog-dev nlohmann-json3-dev libcli11-dev libgmock-dev
     For pretrained models and most examples, add:
       libutf8proc-dev libpcre2-dev libsentencepiece-dev libcurl4-openssl-dev libssl-dev zlib1g-dev
     Then run this script with LIBTORCH=/path/to/libtorch."
}

# make_environment NAME FILE: prints the folder of the conda environment that FILE describes, making it if needed.
make_environment() {
  local prefix client
  prefix=$STOKER_CACHE/$1-$(cksum <"$2" | cut -d ' ' -f 1)
  if [[ ! -e $prefix/.complete ]]; then
    client=$(find_conda_client) || exit
    echo "Setting up $prefix with ${client##*/}. This happens once." >&2
    rm -rf "$prefix"
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$client" env create --quiet --prefix "$prefix" --file "$2" >&2 ||
      fail "${client##*/} could not make the environment in $2"
    touch "$prefix/.complete"
  fi
  echo "$prefix"
}

# Puts the toolchain on PATH, and sets `toolchain` to the CMake arguments that select it.
select_toolchain() {
  if [[ -n ${LIBTORCH:-} ]]; then
    [[ -e $LIBTORCH/share/cmake/Torch/TorchConfig.cmake ]] ||
      fail "LIBTORCH=$LIBTORCH has no share/cmake/Torch/TorchConfig.cmake. Point it at the folder that does."
    type -P cmake >/dev/null || fail "cmake is missing. Install CMake 3.25 or later, or unset LIBTORCH."
    toolchain=("-DCMAKE_PREFIX_PATH=$(cd "$LIBTORCH" && pwd)")
  else
    local prefix
    prefix=$(make_environment build "$STOKER_ROOT/environment.yml") || exit
    export PATH=$prefix/bin:$PATH
    toolchain=("-DCMAKE_PREFIX_PATH=$prefix" "-DCMAKE_CXX_COMPILER=$prefix/bin/clang++" -DCMAKE_LINKER_TYPE=LLD)
  fi
  if type -P ninja >/dev/null; then
    toolchain+=(-G Ninja)
  fi
}

# build TARGET [CMAKE_ARGUMENT...]
build() {
  local target=$1 stamp=$STOKER_BUILD/toolchain.txt
  shift
  select_toolchain
  # CMake remembers where it found packages, so another toolchain needs a fresh cache.
  [[ -e $stamp && $(<"$stamp") == "${toolchain[*]}" ]] || set -- --fresh "$@"
  cmake -S "$STOKER_ROOT" --preset "$STOKER_PRESET" --log-level=ERROR "${toolchain[@]}" "$@" >/dev/null
  echo "${toolchain[*]}" >"$stamp"
  cmake --build "$STOKER_BUILD" --target "$target" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}"
}

# run_python ARGUMENT...: Python with Hugging Face, on the same LibTorch build as environment.yml.
run_python() {
  local prefix
  prefix=$(make_environment python "$STOKER_ROOT/scripts/python-environment.yml") || exit
  "$prefix/bin/python" "$@"
}
