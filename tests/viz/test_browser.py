"""The displays in headless Chromium."""

import re
from functools import cache

import pytest

from memr3 import MemR3, viz
from tests.support.browser import LEAST_CONTRAST, MARKUP, chromium
from tests.viz import runs

# The sort of rules that notebooks apply to their outputs, weighted as in JupyterLab.
HOST = """<style>
.cell.output td, .cell.output th { text-align: right; padding: 20px; color: #777 }
.cell.output tbody tr:nth-child(odd) { background: #777 }
.cell.output a:link { color: #777 }
.cell.output p { margin-bottom: 3em }
</style>"""
OPEN_ALL = "document.querySelectorAll('details').forEach(d => d.open = true)"


@cache
def made(run):
    return run()


def comparison():
    return viz.compare({"One": made(runs.rich), "Other": made(runs.unbroken)})


def controller():
    return MemR3(runs.pages(), token_budget=100, time_budget=30)


@pytest.fixture(scope="module")
def browser():
    for run in runs.ALL:
        made(run)  # before Playwright starts its event loop
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def show(tab, tmp_path):
    def open_(html, *, width=1000, system="light"):
        """Open `html` as a file, and return whatever else it asks for."""
        file, requests = tmp_path / "page.html", []
        file.write_text(html, "utf-8-sig")
        tab.set_viewport_size({"width": width, "height": 600})
        tab.emulate_media(color_scheme=system)

        def note(request):
            requests.append(request.url)

        tab.on("request", note)
        tab.goto(file.as_uri())
        tab.remove_listener("request", note)
        return [url for url in requests if url != file.as_uri()]

    return open_


def test_stored_text_runs_no_script_and_loads_nothing(tab, show):
    assert show(MARKUP), "unescaped, this text must trip both checks"
    assert tab.evaluate("window.ran")

    result = runs.everywhere(MARKUP)
    both = viz.compare({MARKUP: result, "Other": made(runs.rich)})
    # A cell has no content security policy, so there the escaping stands alone.
    for html in viz.page(result), result._repr_html_(), both._repr_html_():
        assert show(html) == []
        tab.evaluate(OPEN_ALL)
        assert tab.evaluate("window.ran") is None
        assert tab.locator("script, img, link, [onload], [onerror]").count() == 0
        assert tab.locator("mark").first.inner_text() == MARKUP


@pytest.mark.parametrize("subject", [*runs.ALL, comparison, controller])
def test_nothing_is_loaded_and_nothing_overflows(tab, show, subject):
    assert show(viz.page(made(subject))) == []
    tab.evaluate(OPEN_ALL)
    for width in 1000, 780, 360:
        tab.set_viewport_size({"width": width, "height": 600})
        too_wide = """[...document.querySelectorAll("html, td, th, .m-inset, .m-run")]
            .filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML.slice(0, 200))"""
        assert tab.evaluate(too_wide) == [], width


def test_thirty_rounds_fit_three_screens_and_cited_quotes_are_never_folded(tab, show):
    show(viz.page(made(runs.long)))
    assert tab.evaluate("document.body.offsetHeight") < 3 * 700
    assert tab.locator("[id$='-e15']").is_visible()
    assert not tab.locator("[id$='-e16']").is_visible()
    tab.locator(".m-reply a", has_text="e15").click()
    assert "On trip 15" in tab.locator(":target").inner_text()


@pytest.mark.parametrize("system", ["light", "dark"])
def test_the_page_follows_the_system_theme(tab, show, system):
    show(viz.page(made(comparison)), system=system)
    assert tab.evaluate(LEAST_CONTRAST)[0] >= 4.5, tab.evaluate(LEAST_CONTRAST)
    background = tab.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    assert (background == "rgb(255, 255, 255)") == (system == "light")


@pytest.mark.parametrize(
    ("system", "text", "background"),
    [
        ("dark", "rgba(0, 0, 0, 0.87)", "#fff"),
        ("light", "rgba(255, 255, 255, 0.87)", "#111"),
        ("light", "#ccc", "#1f1f1f"),
    ],
)
def test_a_cell_follows_the_notebooks_theme_not_the_systems(tab, show, system, text, background):
    cells = "".join(made(run)._repr_html_() for run in (runs.rich, runs.partial, runs.empty))
    body = f'<body class="cell output" style="color: {text}; background: {background}">'
    show(HOST + body + cells, system=system)
    assert tab.evaluate(LEAST_CONTRAST)[0] >= 4.5, tab.evaluate(LEAST_CONTRAST)


def test_styles_cross_in_neither_direction(tab, show):
    cell = made(runs.rich)._repr_html_()
    bare = cell[cell.index("</style>") :]  # the same elements and classes, outside the display
    sizes = "all => all.map(e => [e.offsetWidth, e.offsetHeight, getComputedStyle(e).color])"

    def measure(html, where):
        show(f"<!doctype html>{html}")
        return tab.locator(where).evaluate_all(sizes)

    outside = f"<main>{bare}</main>"
    assert measure(outside + cell, "main *") == measure(outside, "main *")
    hosted = f'{HOST}<div class="cell output">{cell}</div>'
    assert measure(hosted, ".memr3 *") == measure(cell, ".memr3 *")


def test_the_graph_shows_and_leaves_no_stray_words_when_stripped(tab, show):
    cell = made(runs.rich)._repr_html_()
    show(cell)
    assert tab.locator(".m-graph").is_visible()
    show(re.sub(r"<style>.*?</style>|</?(svg|g|text)\b[^>]*>", "", cell, flags=re.S))
    assert "Router" not in tab.inner_text("body")
    assert "Rita new job" in tab.inner_text("body")


def test_right_to_left_text_keeps_its_direction_to_itself(tab, show):
    show(viz.page(made(runs.arabic)))
    assert tab.locator(".m-question:dir(rtl), .m-reply p:dir(rtl)").count() == 2
    assert tab.locator(".m-evidence .m-text:dir(rtl)").count() == 2
    assert tab.locator("table:dir(rtl), .m-note:dir(rtl), .m-cite:dir(rtl)").count() == 0
