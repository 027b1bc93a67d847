# shellcheck shell=bash
# Part of setup.sh, for a machine without a network: the system's compiler, Python's torch, and libraries that were
# packed elsewhere.

STOKER_PACKED=$STOKER_ROOT/build-packed

# Copies what the library, the text and image models and the tests need from the conda environment.
pack_libraries() {
  local prefix libraries needed
  prefix=$(make_environment build "$STOKER_ROOT/environment.yml") || exit
  libraries=("$prefix"/lib/lib{gmock_main,gmock,gtest,utf8proc,pcre2-8,sentencepiece,jpeg,png16,webp,webpdemux,exif}.so)
  # The C++ runtime stays behind, since the other machine's compiler needs its own.
  mapfile -t needed < <(ldd "${libraries[@]}" | sed -nE 's/.* => (.*) \(.*/\1/p' | grep -F "$prefix/" |
    grep -vE 'lib(stdc\+\+|gcc_s)\.' | xargs -d '\n' basename -a | sort -u)
  rm -rf "$STOKER_PACKED"
  mkdir -p "$STOKER_PACKED"/{header-only,include,lib}
  cp -pRL "$prefix"/include/{fmt,spdlog,nlohmann} "$STOKER_PACKED/header-only"
  cp -pRL "$prefix"/include/{gmock,gtest,utf8proc.h,pcre2.h,sentencepiece_processor.h} "$STOKER_PACKED/include"
  cp -pRL "$prefix"/include/{{jpeglib,jconfig,jmorecfg,jerror,png,pngconf,pnglibconf}.h,webp,libexif} "$STOKER_PACKED/include"
  cp -pL "${libraries[@]}" "${needed[@]/#/$prefix/lib/}" "$STOKER_PACKED/lib"
  # A program asks for a library by its versioned name.
  cp -pL "$prefix"/lib/lib{gmock_main,utf8proc,pcre2-8,sentencepiece,jpeg,png16,webp,webpdemux,exif}.so.* "$STOKER_PACKED/lib"
}

# configure_packed TORCH FOLDER [CMAKE_ARGUMENT...]
configure_packed() {
  local capability
  [[ -d $STOKER_PACKED/lib ]] ||
    fail "$STOKER_PACKED is missing. Run 'scripts/test-gpu --pack' where there is a network, and copy it here."
  # Compiling for one GPU is quickest. Where there is none, an H100 stands in.
  capability=$(query_gpu compute_cap)
  capability=${capability:-9.0}
  TORCH_CUDA_ARCH_LIST=$capability cmake -S "$STOKER_ROOT" -B "$2" -G Ninja -Wno-dev \
    -DCMAKE_BUILD_TYPE=Release "-DSTOKER_CUDA_ARCH=sm_${capability/./}" \
    "-DCMAKE_PREFIX_PATH=$1;$STOKER_PACKED" "-DSTOKER_PACKED=$STOKER_PACKED" \
    "-DCMAKE_PROJECT_TOP_LEVEL_INCLUDES=$STOKER_ROOT/cmake/PackedDependencies.cmake" \
    -DCMAKE_DISABLE_FIND_PACKAGE_{Parquet,CURL}=ON -DSTOKER_BUILD_EXAMPLES=OFF -DSTOKER_INSTALL=OFF \
    -DSTOKER_TEST_FILES=accelerator_test "${@:3}"
}
