# shellcheck shell=bash
# Part of test-platforms: what the three systems share.

PLATFORMS=$STOKER_ROOT/scripts/platforms
ZIG_VERSION=0.17.1
# Debian's package of that name has the sources.
export GOOGLETEST=/usr/src/googletest

# Sets `libraries` to the conda environment with this machine's compiler and libraries.
prepare_cross_tools() {
  local tools
  libraries=$(make_environment build "$STOKER_ROOT/environment.yml") || exit
  tools=$(make_environment cross "$PLATFORMS/environment.yml") || exit
  export PATH=$libraries/bin:$tools/bin:$PATH PYTHON=$tools/bin/python
}

# download_wheels NAME SIZE PLATFORM PACKAGE...: prints the folder into which they are unpacked.
download_wheels() {
  download_packages "$STOKER_CACHE/$1" "$2" --no-deps --platform "$3" "${@:4}"
}

# Zig carries the C headers of macOS and of MinGW-w64, and libc++ for Windows.
download_zig() {
  local folder
  folder=$(download_packages "$STOKER_CACHE/zig-$ZIG_VERSION" "400 MB" "ziglang==$ZIG_VERSION") || exit
  echo "$folder/ziglang"
}

# The environment's own include folder would hide the other system's headers, and its LibTorch.
link_library_headers() {
  mkdir -p "$STOKER_BUILD/headers"
  ln -sfn "$libraries"/include/{fmt,spdlog,nlohmann,CLI,arrow,parquet,curl,openssl,webp,libexif} \
    "$libraries"/include/{jpeglib,jconfig,jmorecfg,jerror,png,pngconf,pnglibconf}.h \
    "$libraries"/include/{utf8proc,pcre2,sentencepiece_processor,zlib,zconf}.h "$STOKER_BUILD/headers"
  # For Arm, GoogleTest is built and linked.
  [[ $STOKER_BUILD == *-aarch64 ]] || ln -sfn "$libraries"/include/{gtest,gmock} "$STOKER_BUILD/headers"
}

# configure_cross TORCH CMAKE_ARGUMENT...: an unoptimised build with warnings as errors, and with each layer as one file.
configure_cross() {
  local torch=$1 output
  shift
  link_library_headers
  output=$(cmake -S "$STOKER_ROOT" -B "$STOKER_BUILD" -G Ninja -DCMAKE_BUILD_TYPE=Cross \
    "-DCMAKE_PROJECT_TOP_LEVEL_INCLUDES=$PLATFORMS/dependencies.cmake" "-DSTOKER_CROSS_HEADERS=$STOKER_BUILD/headers" \
    -DCMAKE_UNITY_BUILD_BATCH_SIZE=100 -DCMAKE_COMPILE_WARNING_AS_ERROR=ON -DSTOKER_CCACHE=OFF \
    "-DCMAKE_FIND_ROOT_PATH=$torch" -DCMAKE_FIND_ROOT_PATH_MODE_{PACKAGE,LIBRARY,INCLUDE}=ONLY \
    "-DCMAKE_PREFIX_PATH=$torch" "$@" 2>&1) ||
    fail "CMake could not configure the build:"$'\n'"$output"
}

# Compiles every source file of the build, or under --quick those of the libraries and the apps. It links nothing.
compile_sources() {
  local objects folders='src|apps|tests|examples|benchmarks'
  [[ -z $quick ]] || folders='src|apps'
  mapfile -t objects < <(ninja -C "$STOKER_BUILD" -t targets all | sed -nE "s#^(($folders)/.*\.o(bj)?): .*#\1#p")
  ninja -C "$STOKER_BUILD" -j "$STOKER_JOBS" -k 0 "${objects[@]}"
}
