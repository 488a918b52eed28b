"""Headless Chromium, and what browser tests share."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

MARKUP = (
    "\"'></title></style></svg></a></p><script>window.ran = 1</script>"
    '<img src="picture.png" onerror="window.ran = 1"><link rel="stylesheet" href="sheet.css">'
    "<svg onload='window.ran = 1'></svg>{{ 7 * 7 }} &amp;"
)
LEAST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const light = colours => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(
      v => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const hasText = e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim());
  const texts = [...document.querySelectorAll(".memr3 :not(style, svg *)")].filter(hasText);
  return texts.map(e => {
    const ratio = light([...behind(e), getComputedStyle(e).color]) / light(behind(e));
    return [Math.max(ratio, 1 / ratio), e.outerHTML];
  }).sort((a, b) => a[0] - b[0])[0];
}"""


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
