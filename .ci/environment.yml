# The linters that are not part of the C++ toolchain.
name: stoker-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - mypy=2.3.0
  - ruff=0.16.9
  - shellcheck=0.11.0
  - actionlint=1.7.12
