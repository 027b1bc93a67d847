# The toolchain and libraries that scripts/build sets up when it is not pointed at a LibTorch.
name: stoker
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.14.1=cpu_mkl*
  - fmt=12.1.0
  - spdlog=1.17.0
  - nlohmann_json=3.12.0
  - gtest=1.17.0
  - gmock=1.17.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - clangxx=22.1.0
  - clang-tools=22.1.0
  - compiler-rt=22.1.0
  - lld=22.1.6
  # For the optional components.
  - libparquet=25.0.0
  - libcurl=8.23.0
  - libutf8proc=2.11.3
  - pcre2=10.47
  - libsentencepiece=0.2.1
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - libwebp-base=1.6.0
  - libexif=0.6.26
