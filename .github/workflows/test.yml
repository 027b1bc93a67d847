name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: Linux x86-64, runner: ubuntu-24.04}
          - {name: Linux aarch64, runner: ubuntu-24.04-arm}
          - {name: macOS, runner: macos-15}
          - {name: Windows with clang-cl, runner: windows-2022}
          - {name: Windows with MSVC, runner: windows-2022, compiler: cl}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The runners have no GPU, and macOS's reports an MPS device that cannot be used.
      - if: runner.os != 'Windows'
        run: scripts/test --label-exclude gpu
      - if: runner.os == 'Windows'
        run: scripts/test.ps1 --label-exclude gpu
        env:
          CXX: ${{ matrix.compiler }}
