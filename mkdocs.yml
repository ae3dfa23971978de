site_name: opforge
site_dir: build/site
use_directory_urls: false
hooks: [tools/docs_site.py]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]
markdown_extensions: [pymdownx.superfences, pymdownx.escapeall, tables, {toc: {permalink: true}}]
nav:
  - Overview: index.md
  - Getting started: [tutorial.md, cookbook.md]
  - Writing ops: [packs.md, spec.md, kinds.md, expressions.md, derivatives.md, core-dimensions.md, shape-functions.md, testing.md]
  - Using ops in other libraries: [numpy.md, pytorch.md, jax.md]
  - opforge's own tensors: [tensors.md, coming-from-pytorch.md, autograd.md, array-api.md, special.md, selecting-and-scattering.md, random.md, devices.md, cuda.md]
  - Neural networks: [nn.md, convolution.md, windows.md, normalisation-and-resampling.md, checkpoints.md, models.md]
  - Tables and figures:
      - Built-in ops: reference.md
      - Support table: support.md
      - Core ATen: core-aten.md
      - performance.md
      - slower-cases.md
      - accuracy.md
  - Contributing: [add-an-op.md, architecture.md, releases.md]
