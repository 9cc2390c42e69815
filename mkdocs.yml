site_name: napari-spi
strict: true
use_directory_urls: false # so that the site works from a folder, with no server
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Start: [index.md, install.md]
  - Measure: [import.md, acquire.md, video.md, hardware.md]
  - Reconstruct: [reconstruct.md]
  - Analyse: [analyse.md, materials.md]
  - Trust: [trust.md, compare.md]
  - Publish: [publish.md, references.md]
  - Extend: [extend.md, architecture.md]
  - Reference: [patterns.md, formats.md, spi-file.md, methods.md, model-card.md, api.md]
  - Evidence: [evidence/quality.md, evidence/speed.md, evidence/papers.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # it would come from another host
  navigation_depth: 3
extra_css: [manual.css]

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            extensions: [docs/docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
