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
  - Your own ops: [tutorial.md, cookbook.md, add-an-op.md, packs.md, spec.md, core-dimensions.md, shape-functions.md, numpy.md, pytorch.md, jax.md, testing.md]
  - The runtime: [tensors.md, coming-from-pytorch.md, array-api.md, special.md, selecting-and-scattering.md, random.md, autograd.md, devices.md, cuda.md]
  - Networks: [nn.md, convolution.md, windows.md, normalisation-and-resampling.md, checkpoints.md, models.md]
  - Reference:
      - Built-in ops: reference.md
      - Support table: support.md
      - Core ATen: core-aten.md
      - performance.md
  - The project: [architecture.md, releases.md]
