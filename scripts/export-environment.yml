# What the tests of exported models need. conda-forge builds torchvision, which timm imports, only for this PyTorch.
name: stoker-export
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=2.13.0=cpu_mkl*
  - torchvision=0.28.0=cpu*
  - timm=1.0.27
  - transformers=5.9.0
  - safetensors=0.7.0
  - pip
  - pip:
      - onnxruntime==1.32.0
      - onnxscript==0.7.2
