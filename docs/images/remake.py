"""Remake trace.png from a real run with no model: python docs/images/remake.py"""

import shutil
import sys
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from memr3 import Memory, MemR3, viz
from memr3.samples import CONVERSATION

chromium = shutil.which("chromium") or sys.exit("This needs chromium on PATH.")
with Memory(embeddings=None) as memory:
    memory.import_file(CONVERSATION)
    answer = MemR3(memory, k=3).ask("Where does Ana's sister work?")

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=chromium)
    tab = browser.new_page(viewport={"width": 900, "height": 100}, device_scale_factor=2)
    tab.set_content(viz.page(answer))
    picture = Image.open(BytesIO(tab.screenshot(full_page=True))).convert("RGB")

path = Path(__file__).with_name("trace.png")
picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
print(f"{path.name}: {answer.stop_reason}, {path.stat().st_size // 1000} kB")
