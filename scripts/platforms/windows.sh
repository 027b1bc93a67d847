# shellcheck shell=bash
# Part of test-platforms: compiles for Windows with clang-cl, and runs the platform layer's tests under Wine.

compile_for_windows() {
  local flags=(
    /DNDEBUG /EHsc /X "/FI$PLATFORMS/mingw_as_msvc.h" -Xclang -fgnuc-version=4.2.1
    "/external:I$zig/lib/libcxx/include" "/external:I$zig/lib/libc/include/any-windows-any"
    # MSVC refuses these extensions. The last warning finds what a 32-bit long would cut.
    -Wgnu -Wc99-extensions -Wmicrosoft -Wvla -Wshorten-64-to-32
  )
  configure_cross "$torch" -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 -DCMAKE_CXX_COMPILER=clang-cl \
    -DCMAKE_CXX_COMPILER_TARGET=x86_64-pc-windows-msvc -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY \
    "-DCMAKE_CXX_FLAGS=${flags[*]}"
  compile_sources
}

# Without Microsoft's C++ library nothing can be linked, so the names that the objects import are looked up instead.
check_torch_exports() {
  "$PYTHON" "$PLATFORMS/check_exports.py" "$STOKER_BUILD" "$torch"/lib/{c10,torch_cpu}.lib
}

# No other build has these files. Each folder's are checked as one.
tidy_windows_sources() {
  local files
  for files in 'src/runtime/platform/windows/*.cpp' 'tests/*/windows_*.cpp'; do
    compgen -G "$STOKER_ROOT/$files" | sed 's|.*|#include "&"  // NOLINT|' >"$STOKER_BUILD/tidy.cpp"
    clang-tidy --quiet "--config-file=$STOKER_ROOT/.clang-tidy" '--header-filter=/windows[/_][a-z0-9_]+[.](h|cpp)$' \
      "$STOKER_BUILD/tidy.cpp" -- --target=x86_64-pc-windows-msvc -std=c++20 -w -DNOMINMAX -fgnuc-version=4.2.1 \
      -include "$PLATFORMS/mingw_as_msvc.h" "-isystem$zig/lib/"{libcxx/include,libc/include/any-windows-any} \
      "-I$STOKER_ROOT/"{include,src,tests} "-isystem$STOKER_BUILD/headers"
  done
}

# These sources need no LibTorch, so MinGW-w64 can link them.
build_platform_tests() {
  local sources=(
    src/runtime/platform/{stop_signals,network,windows/*}.cpp src/core/messages/printable.cpp
    src/io/files/{file,atomic_folder,folder_lock,encoding,text_file}.cpp
    tests/support/{basics,process,windows_process}.cpp tests/platform/*.cpp
    "$GOOGLETEST"/{googletest/src/gtest-all,googlemock/src/gmock-all,googlemock/src/gmock_main}.cc
  )
  cat >"$STOKER_BUILD/wine/project_paths.h" <<END
inline constexpr const char* kSourceFolder = R"(Z:$STOKER_ROOT)";
inline constexpr const char* kProgramFolder = R"(Z:$STOKER_BUILD/wine)";
END
  ZIG_GLOBAL_CACHE_DIR=$STOKER_CACHE/zig-objects "$zig/zig" c++ -target x86_64-windows-gnu -std=c++20 -O1 -w -s \
    -D{NOMINMAX,WIN32_LEAN_AND_MEAN,FMT_HEADER_ONLY} -I{include,src,tests,"$STOKER_BUILD/wine"} \
    -I"$GOOGLETEST"/google{test,mock}{/include,} -I"$STOKER_BUILD/headers" \
    "${sources[@]}" "$@" -lws2_32 -o "$STOKER_BUILD/wine/stoker-tests.exe"
}

# run_under_wine TESTS: runs all but these, and the one that sends Ctrl-Break to another process, which Wine cannot do.
run_under_wine() {
  local status=0 filter="--gtest_filter=-CaughtSignals.MayComeFromAnotherProcess:$1" folder=$STOKER_BUILD/wine
  # Wine maps names to the host's files through the locale. `script` gives it a terminal, and with that a console.
  LC_ALL=C.UTF-8 WINEPREFIX=$STOKER_CACHE/wine WINEDEBUG=-all script --quiet --return /dev/null --command \
    "stty cols 80 rows 25; wine ${folder@Q}/stoker-tests.exe --gtest_brief=1 ${filter@Q} >${folder@Q}/log" >/dev/null ||
    status=$?
  cat "$folder/log"
  return "$status"
}

test_platform_layer() (
  install_debian_packages wine wine64 googletest
  cd "$STOKER_ROOT" || exit
  mkdir -p "$STOKER_BUILD/wine"
  echo "As in a host whose narrow strings are not UTF-8:"
  build_platform_tests
  run_under_wine 'Manifest.*'
  echo "With the manifest of Stoker's programs:"
  build_platform_tests cmake/modules/program.manifest
  run_under_wine ""
)

test_windows() {
  local torch zig
  torch=$(download_wheels "torch-$STOKER_PYPI_TORCH-windows" "600 MB" win_amd64 "torch==$STOKER_PYPI_TORCH")/torch
  zig=$(download_zig)
  compile_for_windows
  check_torch_exports
  tidy_windows_sources
  [[ -n $quick ]] || test_platform_layer
}
