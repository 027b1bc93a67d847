# shellcheck shell=bash
# Part of setup.sh: environments from conda-forge.

find_conda_client() {
  local client
  for client in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    type -P "$client" && return
  done
}

# environment_folder NAME FILE
environment_folder() {
  echo "$STOKER_CACHE/$1-$(cksum <"$2" | cut -d ' ' -f 1)"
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
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$client" env create --quiet --prefix "$prefix" --file "$2" >&2 ||
      fail "${client##*/} could not make the environment in $2"
    touch "$prefix/.complete"
  fi
  echo "$prefix"
}
