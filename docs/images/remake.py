"""Remake the pictures from real runs with no model: python docs/images/remake.py"""

import sys
from io import BytesIO
from pathlib import Path

from PIL import Image

from memr3 import Memory, MemR3, viz
from memr3.samples import CONVERSATION

sys.path.append(str(Path(__file__).parents[2]))
from tests.support.browser import chromium
from tests.support.http_server import TOKEN, on_thread
from tests.support.page import ask

QUESTION = "Where does Ana's sister work?"
THREAD = "What instrument is Ana learning?", "Who teaches her?"


def save(tab, name):
    picture = Image.open(BytesIO(tab.screenshot(full_page=True))).convert("RGB")
    path = Path(__file__).with_name(name)
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
    print(f"{name}: {path.stat().st_size // 1000} kB")


with Memory(embeddings=None) as memory:
    memory.import_file(CONVERSATION)
    answer = MemR3(memory, k=2).ask(QUESTION)
    with on_thread(memory) as server, chromium() as browser:
        tab = browser.new_page(viewport={"width": 900, "height": 100}, device_scale_factor=2)
        tab.set_content(viz.page(answer))
        save(tab, "trace.png")
        tab.goto(f"{server.url}/?token={TOKEN}")
        tab.add_style_tag(content=".bar, #asker { position: static !important; }")
        for question in THREAD:
            ask(tab, question)
        tab.get_by_text("How it was found").last.click()
        save(tab, "page.png")
