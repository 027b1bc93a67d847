# Hugging Face on the same LibTorch build as ../../environment.yml, for reference values and benchmarks.
name: stoker-python
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch=2.14.1=cpu_mkl*
  - transformers=5.9
  - accelerate
  - safetensors
