# shellcheck shell=bash
# Part of setup.sh, for where there is no conda client: the system's compiler and libraries, and PyPI's torch.

STOKER_PYPI_TORCH=2.16.0
STOKER_DEBIAN_PACKAGES=(
  g++ cmake ninja-build python3-pip libfmt-dev libspdlog-dev nlohmann-json3-dev libgmock-dev
  libutf8proc-dev libpcre2-dev libsentencepiece-dev libcurl4-openssl-dev libssl-dev zlib1g-dev
  libjpeg-dev libpng-dev libwebp-dev libexif-dev
)
STOKER_HOMEBREW_PACKAGES=(
  cmake ninja python fmt spdlog nlohmann-json googletest utf8proc pcre2 sentencepiece openssl apache-arrow
  jpeg-turbo libpng webp libexif
)

is_installed() {
  [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# install_debian_packages PACKAGE...
install_debian_packages() {
  local package missing=()
  for package; do
    # libcurl's flavours conflict, and any of them will do.
    is_installed "${package/libcurl4-openssl-dev/libcurl4-*-dev}" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  (($(id -u) == 0)) || fail "some packages are missing. Run this, and then this script again:
  sudo apt-get update && sudo apt-get install --no-install-recommends ${missing[*]}${STOKER_WITHOUT_ROOT:-}"
  echo "Installing ${missing[*]} with apt-get. This happens once." >&2
  apt-get update -qq >&2 || echo "apt-get could not update every list, and goes on with those that it has." >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2 ||
    fail "apt-get could not install ${missing[*]}"
}

install_homebrew_packages() {
  local package missing=()
  for package; do
    brew list --versions "$package" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]} with Homebrew. This happens once." >&2
  brew install --quiet "${missing[@]}" >&2 || fail "Homebrew could not install ${missing[*]}"
}

install_system_packages() {
  if [[ $STOKER_MACHINE == Darwin-* ]] && type -P brew >/dev/null; then
    install_homebrew_packages "${STOKER_HOMEBREW_PACKAGES[@]}"
  elif type -P dpkg-query apt-get >/dev/null; then
    STOKER_WITHOUT_ROOT=$'\nWith micromamba, mamba or conda on PATH, the script needs no root.' \
      install_debian_packages "${STOKER_DEBIAN_PACKAGES[@]}"
  elif ! type -P cmake >/dev/null; then  # CMake names any library that is missing.
    fail "found no conda client, apt-get, Homebrew or cmake. Install micromamba, a single file (see mamba.readthedocs.io),
and run this script again. Or install your system's equivalents of: ${STOKER_DEBIAN_PACKAGES[*]}"
  fi
}

# download_packages FOLDER SIZE PIP_ARGUMENT...: prints FOLDER, into which pip downloads the packages if needed.
download_packages() {
  local folder=$1 python=${PYTHON:-python3}
  if [[ ! -e $folder/.complete ]]; then
    echo "Downloading into $folder, where it takes about $2. This happens once." >&2
    rm -rf "$folder"
    # pip unpacks in TMPDIR, which is often too small for this.
    mkdir -p "$folder/.unpacking"
    TMPDIR=$folder/.unpacking "$python" -m pip install --quiet --no-compile --no-cache-dir --only-binary :all: \
      --target "$folder" "${@:3}" >&2 ||
      fail "$python could not download ${*:3}. Set PYTHON to another that has pip, or set LIBTORCH."
    rm -rf "$folder/.unpacking"
    touch "$folder/.complete"
  fi
  echo "$folder"
}

# Prints the folder of PyPI's torch. It is used as LibTorch, and never imported.
download_torch() {
  local folder size="5.5 GB"
  [[ $STOKER_MACHINE != Darwin-* ]] || size="700 MB"
  folder=$(download_packages "$STOKER_CACHE/torch-$STOKER_PYPI_TORCH" "$size" "torch==$STOKER_PYPI_TORCH") || exit
  echo "$folder/torch"
}
