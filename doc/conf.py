"""Sphinx settings. Neither building the manual nor reading it needs a network."""

import re

from docutils import nodes
from docutils.utils import get_source_line
from docutils.utils.math.latex2mathml import tex2mathml

import skboltz

project = "skboltz"
version = release = skboltz.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
default_role = "py:obj"
# Options such as "auto" must keep their straight quotes.
smartquotes = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

# The reference follows each module's __all__.
autosummary_ignore_module_all = False
autodoc_typehints = "none"
autodoc_member_order = "alphabetical"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "capture_repr": (),
}

html_theme = "furo"
html_title = f"skboltz {version}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"


def write_mathml(translator, node):
    """Browsers draw MathML themselves; Sphinx's default fetches MathJax."""
    is_block = isinstance(node, nodes.math_block)
    translator.body.append(tex2mathml(node.astext(), as_block=is_block))
    raise nodes.SkipNode


def skip_foreign_members(app, what, name, member, skip, options):
    """Leave out metadata routing, and what a named tuple inherits or repeats."""
    is_routing = name == "get_metadata_routing" or name.endswith("_request")
    return is_routing or name in dir(skboltz.LogPartition) or None


def escape_shapes(app, what, name, member, options, lines):
    """Keep reStructuredText from reading `(n_features_in_,)` as a link."""
    lines[:] = [
        re.sub(r"_(?=[,)])", r"\\_", line) if "of shape" in line else line
        for line in lines
    ]


def unlink_scikit_learn(app, env, node, text):
    """Inherited docstrings refer to scikit-learn's manual, which is not at hand."""
    source, _ = get_source_line(node)
    return text if "docstring of sklearn." in (source or "") else None


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("autodoc-skip-member", skip_foreign_members)
    app.connect("autodoc-process-docstring", escape_shapes)
    app.connect("missing-reference", unlink_scikit_learn)
