# From the checkout: conda env create -f environment.yml && conda activate mfop && mfop book
name: mfop
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pytorch-cpu
  - numpy
  - scipy
  - pip
  - pip:
      - --editable .[test]
