site_name: ecoc-envs
site_description: Reinforcement learning with hundreds to billions of discrete actions
strict: true
use_directory_urls: false # so that site/ can be read without a server
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {use_pygments: false} # the theme colors code itself
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/config_defaults.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}

nav:
  - Start:
      - index.md
      - concepts.md
      - custom-environments.md
  - Training:
      - solvers.md
      - codes.md
      - wrappers.md
      - running.md
  - Reference:
      - environments.md
      - command.md
      - files.md
      - api.md
  - Design and results:
      - architecture.md
      - benchmarks.md
      - reproduction.md
