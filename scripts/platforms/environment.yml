# What scripts/test-platforms needs beside the compiler of ../../environment.yml.
name: stoker-cross
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llvm-tools=22.1.0
  - python=3.13
  - pip
