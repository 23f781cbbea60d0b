site_name: talweg
site_description: Write a cost in plain NumPy; talweg differentiates, compiles and minimises it.
strict: true
use_directory_urls: false # so that the site can be read from a folder
exclude_docs: "*.py*"
hooks: [docs/hooks.py]

nav:
  - Introduction: index.md
  - Tutorial: tutorial.md
  - Tasks:
      - curves.md
      - small-fits.md
      - time-series.md
      - odes.md
      - training.md
      - models.md
      - constraints.md
      - analysis.md
      - tables.md
      - large-data.md
      - pictures.md
      - coming-from.md
  - Reference:
      - writing-costs.md
      - loops.md
      - methods.md
      - auto.md
      - verdicts.md
      - results.md
      - errors.md
      - commands.md
      - files.md
      - api.md
      - benchmarks.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # Pygments colours the code, so the pages load nothing from other sites.
  navigation_depth: 2
extra_css: [style.css]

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
            heading_level: 3
            line_length: 100
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
