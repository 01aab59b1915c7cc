site_name: napari-zibnet
theme:
  font: false # no request leaves the reader's browser
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            filters: ["!^_"]
nav:
  - Home: index.md
  - Manual:
      - getting-started.md
      - annotators-guide.md
      - keys.md
      - retraining.md
      - sharing-pictures.md
      - report.md
  - Reference:
      - glossary.md
      - recordings.md
      - formats.md
      - command-line-and-api.md
      - api-reference.md
  - Background:
      - architecture.md
      - method.md
      - model-card.md
      - measurements.md
