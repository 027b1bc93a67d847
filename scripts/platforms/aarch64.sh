# shellcheck shell=bash
# Part of test-platforms: builds the core for Linux on Arm, and runs it under QEMU.

AARCH64=(
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=clang++
  -DCMAKE_CXX_COMPILER_TARGET=aarch64-linux-gnu "-DCMAKE_CXX_FLAGS=-DNDEBUG --sysroot=/ --gcc-toolchain=/usr"
  -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld
)

# LibTorch crashes on an x86-64 machine's description of its processors. QEMU looks for each file in this root first.
describe_neoverse_n1() {
  local root=$1 core folder
  mkdir -p "$root/proc"
  for ((core = 0; core < $(getconf _NPROCESSORS_CONF); core++)); do
    folder=$root/sys/devices/system/cpu/cpu$core/regs/identification
    mkdir -p "$folder"
    echo 0x00000000414fd0c1 >"$folder/midr_el1"
    printf '%s\t: %s\n' processor "$core" Features 'fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimddp' \
      'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x4 'CPU part' 0xd0c 'CPU revision' 1
    echo
  done >"$root/proc/cpuinfo"
}

link_runtime_libraries() {
  local root=$1 glibc
  glibc=$(make_environment aarch64 "$PLATFORMS/aarch64-environment.yml")/aarch64-conda-linux-gnu/sysroot
  mkdir -p "$root"/{lib64,usr/lib64}
  ln -sfn lib64 "$root/lib"
  ln -sfn "$glibc"/lib64/*.so* /usr/aarch64-linux-gnu/lib/lib{stdc++.so.6,gcc_s.so.1} "$root/lib64"
  ln -sfn "$glibc/usr/lib64/gconv" "$root/usr/lib64"
}

# Tests start programs with an empty environment, so the emulator's settings go into a script.
write_emulator() {
  link_runtime_libraries "$STOKER_BUILD/root"
  # This processor has no SVE, which is very slow to emulate.
  describe_neoverse_n1 "$STOKER_BUILD/root"
  printf '#!/bin/bash\nexec %q -L %q -cpu neoverse-n1 "$@"\n' "$(type -P qemu-aarch64)" "$STOKER_BUILD/root" >"$1"
  chmod +x "$1"
}

build_googletest() {
  cmake -S "$GOOGLETEST" -B "$STOKER_BUILD/googletest" -G Ninja -Wno-deprecated "${AARCH64[@]}" \
    -DCMAKE_C_COMPILER=clang -DCMAKE_INSTALL_PREFIX="$STOKER_BUILD/googletest/installed" >/dev/null
  cmake --build "$STOKER_BUILD/googletest" --target install >/dev/null
}

# Loading LibTorch takes the emulator seconds, so each process runs many tests.
run_tests_under_qemu() {
  # QEMU ignores a limit on the address space, and its translated code counts as the memory of the process.
  local left_out=HostMemory.IsNoMoreThanTheLimitOfTheAddressSpace:Memory.FiftyRunsInOneProcessKeepItFlat
  seq 0 $((STOKER_JOBS - 1)) | CUDA_VISIBLE_DEVICES="" OMP_WAIT_POLICY=passive GTEST_TOTAL_SHARDS=$STOKER_JOBS \
    xargs --max-procs "$STOKER_JOBS" -I {} env GTEST_SHARD_INDEX={} "$emulator" "$STOKER_BUILD/bin/stoker-tests" \
    "--gtest_filter=-$left_out"
}

# Trains on this machine, goes on from one of its checkpoints on Arm and back again, and compares the results.
move_checkpoints() {
  local runs=$STOKER_BUILD/runs flags=(--save_steps 100 --disable_tqdm true --log_level warning)
  local native=$STOKER_ROOT/build/bin/stoker-minimal arm=("$emulator" "$STOKER_BUILD/bin/stoker-minimal")
  STOKER_CUDA=off STOKER_PRESET=release STOKER_BUILD=$STOKER_ROOT/build build stoker-minimal
  rm -rf "$runs"
  "$native" "${flags[@]}" --output_dir "$runs/x86-64"
  "${arm[@]}" "${flags[@]}" --output_dir "$runs/arm"
  "${arm[@]}" "${flags[@]}" --output_dir "$runs/to-arm" --resume_from_checkpoint "$runs/x86-64/checkpoint-200"
  "$native" "${flags[@]}" --output_dir "$runs/and-back" --resume_from_checkpoint "$runs/to-arm/checkpoint-400"
  "$PYTHON" - "$runs"/{x86-64,arm,to-arm,and-back} <<'END'
import json, pathlib, sys
runs = [pathlib.Path(run) for run in sys.argv[1:]]
losses = {run.name: json.loads((run / "all_results.json").read_text())["eval_loss"] for run in runs}
print("eval_loss:", losses)
sys.exit("the runs differ by more than 1e-4" if max(losses.values()) - min(losses.values()) > 1e-4 else 0)
END
}

test_aarch64() {
  local torch emulator=$STOKER_BUILD/emulator
  install_debian_packages g++-aarch64-linux-gnu qemu-user googletest
  # PyPI's wheel for Arm is a CUDA build, whose CPU library loads only beside these two of NVIDIA's.
  torch=$(download_wheels "torch-$STOKER_PYPI_TORCH-aarch64" "1.2 GB" manylinux_2_28_aarch64 \
    --platform manylinux2014_aarch64 --platform manylinux_2_25_aarch64 "torch==$STOKER_PYPI_TORCH" \
    'nvidia-cuda-runtime==13.2.*' 'nvidia-cuda-cupti==13.2.*')/torch
  mkdir -p "$STOKER_BUILD"
  write_emulator "$emulator"
  build_googletest
  configure_cross "$torch" "${AARCH64[@]}" "-DSTOKER_CROSS_TORCH=$torch" "-DCMAKE_CROSSCOMPILING_EMULATOR=$emulator" \
    -DSTOKER_CROSS_CORE_ONLY=ON "-DGTest_DIR=$STOKER_BUILD/googletest/installed/lib/cmake/GTest"
  if [[ -n $quick ]]; then
    compile_sources
    return
  fi
  ninja -C "$STOKER_BUILD" -j "$STOKER_JOBS" -k 0 stoker-tests
  move_checkpoints
  run_tests_under_qemu
}
