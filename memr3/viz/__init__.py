"""The graph and its runs as inline HTML and SVG, with no script and no outside request."""

from memr3.viz.diagram import mermaid, svg
from memr3.viz.pages import answer_html as answer_html
from memr3.viz.pages import compare, page, save
from memr3.viz.pages import graph_html as graph_html
from memr3.viz.watching import live

__all__ = ["compare", "live", "mermaid", "page", "save", "svg"]
