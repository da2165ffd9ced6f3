"""Build the manual with `sphinx-build -W -j auto docs site`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "assumptio"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "run_examples"]
html_theme = "furo"
html_title = "assumptio"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["outputs.css"]
myst_enable_extensions = ["deflist", "dollarmath"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_google_docstring = False
napoleon_use_ivar = True
