# shellcheck shell=bash
# Part of test-platforms: compiles and links for macOS 14 on Apple silicon. Nothing is run.

# Zig describes a newer libSystem, with an architecture that this linker does not know.
make_macos_sdk() {
  local sdk=$STOKER_BUILD/sdk
  mkdir -p "$sdk/usr/lib"
  ln -sfn "$1/lib/libc/include/any-darwin-any" "$sdk/usr/include"
  sed -zE 's/,\s+arm64e\.x1-[a-z]+//g; s/arm64e\.x1-/arm64e-/g' "$1/lib/libc/darwin/libSystem.tbd" >"$sdk/usr/lib/libSystem.tbd"
  # Zig's math.h includes a part of float.h, after which this libc++'s own float.h would give nothing more.
  mkdir -p "$sdk/first"
  [[ -e $sdk/first/float.h ]] ||
    printf '#define _LIBCPP_FLOAT_H\n#include "%s/include/float.h"\n' "$(clang -print-resource-dir)" >"$sdk/first/float.h"
  echo "$sdk"
}

test_macos() {
  local torch zig apple sdk
  torch=$(download_wheels "torch-$STOKER_PYPI_TORCH-macos" "600 MB" macosx_14_0_arm64 "torch==$STOKER_PYPI_TORCH")/torch
  zig=$(download_zig)
  apple=$(CONDA_SUBDIR=osx-arm64 CONDA_OVERRIDE_OSX=14.0 make_environment macos "$PLATFORMS/macos-environment.yml")
  sdk=$(make_macos_sdk "$zig")
  # This iconv has other symbols than Apple's, so it needs its own header.
  ln -sf "$apple/include/iconv.h" "$sdk/first"

  local flags=(
    -DNDEBUG -nostdinc++ -isystem "$sdk/first" -isystem "$apple/include/c++/v1"
    # This libc++ is the one that the programs are linked with, so whatever it has is available.
    -D_LIBCPP_DISABLE_AVAILABILITY
  )
  configure_cross "$torch" -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 -DCMAKE_OSX_DEPLOYMENT_TARGET=14.0 \
    -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_COMPILER_TARGET=arm64-apple-macos14.0 "-DCMAKE_OSX_SYSROOT=$sdk" \
    "-DCMAKE_CXX_FLAGS=${flags[*]}" "-DCMAKE_CXX_COMPILER_LAUNCHER=${quick:+$PLATFORMS/syntax-only}" \
    "-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld -L$apple/lib" "-DSTOKER_ICONV_LIBRARY=$apple/lib/libiconv.dylib"
  compile_sources
  [[ -z $quick ]] || return 0
  ninja -C "$STOKER_BUILD" -j "$STOKER_JOBS" stoker-{minimal,distill,online,gan,pinn} \
    stoker-{released-subclass,released-host_loop,interop,interop-exported} stoker-bench-{checkpoint,loop,substitution}
}
