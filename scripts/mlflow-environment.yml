# A real MLflow server for the interop tests. Its many pins would not solve beside python-environment.yml.
name: stoker-mlflow
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pip
  - pip:
      - mlflow==3.19.0
