"""Sphinx's settings. The site is the README and its pages, and any broken link fails the build."""

import re
from pathlib import Path

project = html_title = "gssl-graph"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs", "docs/*.md"]
exclude_patterns = [".*", "build"]
html_theme = "furo"
myst_heading_anchors = 4
suppress_warnings = ["misc.highlighting_failure"]  # Pygments lexes only an older Cypher.


def _append_toctree(app, name, source):
    """Append a toctree with the pages in the README's table, in that order."""
    if name == root_doc:
        table = source[0].partition("## Documentation")[2]
        pages = dict.fromkeys(
            Path(link).with_suffix("").as_posix() for link in re.findall(r"\]\((\S+?\.md)\)", table)
        )
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])


def setup(app):
    app.connect("source-read", _append_toctree)
