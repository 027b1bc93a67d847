# Hugging Face on the same LibTorch build as ../environment.yml, for reference values, benchmarks and interop tests.
name: stoker-python
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
  - transformers=5.9.0
  - accelerate=1.13.0
  - safetensors=0.7.0
  - peft=0.18.1
  - lightning=2.6.6
  - pyarrow=25.0.0
  - sacrebleu=2.6.0
  - scikit-learn=1.9.1
  - pip
  - pip:
      - tensorboard==2.22.0  # conda-forge's does not solve beside this PyTorch.
      - trl==1.21.0
      - datasets==5.2.0
      - gguf==0.19.0
      - seqeval==1.2.2
      - schedulefree==1.4.1
      - lion-pytorch==0.2.5
      - optuna==5.1.0
