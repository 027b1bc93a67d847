# shellcheck shell=bash
# Part of setup.sh: environments from conda-forge.

find_conda_client() {
  local client
  for client in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    type -P "$client" && return
  done
}

# suit_to_machine FILE: prints the environment in FILE, which is written for Linux on x86-64, as this machine needs it.
suit_to_machine() {
  # conda-forge has libexif only for Linux on x86-64, and its other builds of the image libraries lag behind.
  local images='/- libexif/d; s/(- lib(jpeg-turbo|png|webp-base))=.*/\1/'
  case $STOKER_MACHINE in
    Linux-x86_64) cat "$1" ;;
    # MKL exists only for x86-64. A Mac builds with Apple's compiler, which knows where its SDK is.
    Darwin-*) sed -E -e 's/_mkl\*/_generic*/' -e '/- (clang|compiler-rt|lld)/d' -e "$images" "$1" ;;
    *) sed -E -e 's/_mkl\*/_generic*/' -e "$images" "$1" ;;
  esac
}

# environment_folder NAME FILE
environment_folder() {
  echo "$STOKER_CACHE/$1-$(suit_to_machine "$2" | cksum | cut -d ' ' -f 1)"
}

# can_make_environment NAME FILE
can_make_environment() {
  [[ -e $(environment_folder "$@")/.complete ]] || find_conda_client >/dev/null
}

# make_environment NAME FILE: prints the folder of the conda environment that FILE describes, making it if needed.
make_environment() {
  local prefix client
  prefix=$(environment_folder "$@")
  if [[ ! -e $prefix/.complete ]]; then
    client=$(find_conda_client) ||
      fail "the environment in $2 needs micromamba, mamba or conda. micromamba is a single file: see mamba.readthedocs.io"
    echo "Setting up $prefix with ${client##*/}. This happens once." >&2
    rm -rf "$prefix"
    mkdir -p "$STOKER_CACHE"
    suit_to_machine "$2" >"$prefix.yml"
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$client" env create --quiet --prefix "$prefix" --file "$prefix.yml" >&2 ||
      fail "${client##*/} could not make the environment in $2"
    touch "$prefix/.complete"
  fi
  echo "$prefix"
}
