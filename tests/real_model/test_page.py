"""A 360M model answers poorly. This checks that the page carries a conversation with it."""

import pytest
from playwright.sync_api import expect

from memr3 import Memory
from memr3.chat.sender import Sender
from memr3.samples import CONVERSATION
from tests.real_model.server import NAME
from tests.support.browser import chromium
from tests.support.http_server import TOKEN, on_thread
from tests.support.page import ask

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1200)]


def bounded(schema):
    """The model is slow and repeats itself. Its server enforces `maxItems`."""
    most = {"evidence": 1, "gaps": 1, "searches": 0}
    fields = {
        name: field | {"maxItems": most[name]} if name in most else field
        for name, field in schema["properties"].items()
    }
    return {**schema, "properties": fields}


def test_a_follow_up_reaches_the_model_with_the_thread(real_server, monkeypatch):
    prompts, send = [], Sender.send

    def noting(sender, messages, schema, **options):
        prompts.append(messages[-1].text)
        return send(sender, messages, schema and bounded(schema), **options)

    monkeypatch.setattr(Sender, "send", noting)
    # The limit ends a reply that repeats itself, and the model is then asked again.
    settings = {"k": 1, "max_rounds": 1, "max_reply_tokens": 400, "timeout": 300}
    settings |= {"model": NAME, "base_url": real_server}
    with Memory(embeddings=None) as memory, on_thread(memory, **settings) as server:
        memory.import_file(CONVERSATION)
        with chromium() as browser:
            tab = browser.new_page()
            tab.goto(f"{server.url}/?token={TOKEN}")
            expect(ask(tab, "Where did Ana move to?", timeout=500_000)).to_contain_text("Porto")
            prompts.clear()
            ask(tab, "and when did she move?", timeout=500_000)
            assert "Where did Ana move to?" in prompts[0] and "I moved to Porto" in prompts[0]
            print(shown := tab.locator("#thread").inner_text())
            # The model may fail; the connection may not.
            assert tab.locator(".said").count() == 2 or "no usable reply" in shown
            prompts.clear()
            tab.get_by_role("link", name="Chats").click()
            tab.go_back()
            expect(tab.locator("#thread")).to_have_text(shown, use_inner_text=True)
            assert prompts == []
