# Apple silicon's libraries: the libc++ release that macOS 14 has, and iconv in place of the system's.
name: stoker-macos
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libcxx=16
  - libiconv
