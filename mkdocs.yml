site_name: ducktroupe
strict: true
use_directory_urls: false # So that the site also opens from a folder, with no server.
hooks: [docs/decision_records.py]
exclude_docs: |
  /decision_records.py
  __pycache__/

theme:
  name: mkdocs
  highlightjs: false # It would load from another host. codehilite colours code at build time.
  navigation_depth: 3

markdown_extensions:
  - codehilite: { guess_lang: false, noclasses: true }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - how-to/install.md
      - how-to/bring-up.md
      - how-to/policies.md
      - how-to/llm.md
      - how-to/update.md
      - how-to/troubleshoot.md
      - how-to/contribute.md
  - Reference:
      - reference/robotctl.md
      - reference/python.md
      - reference/api.md
      - reference/driving.md
      - reference/network.md
      - reference/flock.md
      - reference/settings.md
      - reference/hardware.md
      - reference/policies.md
      - reference/simulator.md
      - reference/training.md
      - reference/releases.md
      - reference/limits.md
  - Explanation:
      - explanation/architecture.md
      - explanation/safety.md
      - explanation/security.md
      - explanation/performance.md
      - Decision records: ADRs/index.md

not_in_nav: /ADRs/
