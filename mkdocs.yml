site_name: hcrl
site_description: Hierarchical causal representation learning in JAX
# The site opens from a folder, with no server and no network.
use_directory_urls: false
hooks: [experiments/manual/hooks.py]
not_in_nav: /source/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            extensions: [experiments/manual/docstrings.py]
            heading_level: 3
            members: false
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - A heater's logs: heater.md
      - Hidden variables: tutorial.md
  - How to:
      - Add a level: levels.md
      - Find the state from actions: actions.md
      - Diagnose a run: diagnosis.md
      - Find the causal graph: graphs.md
      - Model a log: logs.md
      - Learn the dynamics of entities: dynamics.md
      - Learn bodies, links and forces: mechanics.md
      - Ask what if: whatif.md
      - Learn rules and events: rules.md
      - Discover primitives: evolution.md
      - Track objects in a video: tracking.md
      - Ask what if about a video: videos.md
      - Ask about a video: perception.md
      - Plug in a level or an encoder: plugins.md
      - Plug in a primitive: custom_primitives.md
      - Sweep: sweeps.md
      - Run on a cluster: clusters.md
  - Concepts:
      - How variables are found: method.md
      - How mechanisms are found: primitives.md
      - Glossary: glossary.md
      - The papers: papers.md
      - Baselines for variables: baselines.md
      - Baselines for dynamics: dynamics_baselines.md
  - Reference:
      - Commands: commands.md
      - Data: data.md
      - Settings: settings.md
      - Metrics: metrics.md
      - Generators: generators.md
      - Worlds of entities: worlds.md
  - API: api.md
  - Results:
      - Results: results.md
      - Evaluation: evaluation.md
      - Performance: performance.md
      - HERCULES:
          - tables.md
          - tables/table1_small.md
          - tables/table6_small.md
          - tables/table7_small.md
          - tables/table8_small.md
          - tables/fine_steps_small.md
      - HCP-DCNet:
          - tables/dynamics_small.md
          - tables/bodies_small.md
          - tables/table2_small.md
          - tables/figure2_small.md
          - tables/samples_small.md
          - tables/composition_small.md
          - tables/evolution_small.md
      - tables/joined_small.md
  - Contributing: source/CONTRIBUTING.md
  - Changelog: source/CHANGELOG.md
