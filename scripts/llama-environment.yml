# llama.cpp, which runs the GGUF files in the interop tests and in the chat benchmark.
name: stoker-llama
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu*
