# The C library that QEMU runs the programs on. Debian's for cross-compiling has none of iconv's converters.
name: stoker-aarch64
channels:
  - conda-forge
  - nodefaults
dependencies:
  - sysroot_linux-aarch64=2.39
