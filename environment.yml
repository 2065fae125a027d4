# From the checkout: conda env create -f environment.yml && conda activate convlab && convlab lab
name: convlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.15
  - anywidget>=0.9.18
  - hypothesis>=6.130
  - ipywidgets>=8.1.5
  - jupyterlab>=4.3
  - lark>=1.2.2
  - matplotlib-base>=3.9
  - pillow>=11
  - numpy>=2.0
  - pypng>=0.20220715
  - onnx>=1.22
  - python-graphviz>=0.20
  - rpds-py>=0.22
  - tensorboard>=2.19
  - latex2mathml>=3.81
  - nbclient>=0.10
  - pytest>=8.3
  - pip
  # pip adds convlab itself, with LiteRT and the pygraphviz wheel.
  - pip:
      - -e .
