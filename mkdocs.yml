# Build with: pip install -e ".[docs]" && mkdocs build --strict
site_name: fasttrack
site_description: Fast visual tracking on ordinary CPUs
use_directory_urls: false  # So that the site also opens from a folder.
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]

theme:
  name: material
  font: false  # Readers' browsers then ask no other host for anything.
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_", "^__call__$", "!^(create_backend|send|throw)$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            docstring_options: { warn_missing_types: false }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

not_in_nav: |
  /source/

nav:
  - Start: index.md
  - installing.md
  - choosing.md
  - troubleshooting.md
  - How to:
      - how-to/count-traffic.md
      - how-to/blur-people.md
      - annotating.md
      - how-to/follow-an-object.md
      - recordings.md
      - cameras.md
      - how-to/your-own-model.md
      - how-to/notebooks.md
  - Using it:
      - command-line.md
      - files.md
      - outputs.md
      - embedding.md
      - evaluation.md
      - turing.md
      - training.md
  - Methods:
      - detecting.md
      - linking.md
      - detectors.md
      - small-objects.md
      - tracking.md
      - long-term.md
      - siamese.md
      - cpdnet.md
      - matching.md
  - API reference:
      - reference/index.md
      - reference/results.md
      - reference/detecting.md
      - reference/trackers.md
      - reference/matching.md
      - reference/files.md
      - reference/jobs.md
      - reference/extending.md
      - reference/evaluation.md
      - reference/adapters.md
      - reference/training.md
  - The project:
      - benchmarks.md
      - benchmark-data.md
      - architecture.md
      - licences.md
      - source/CHANGELOG.md
