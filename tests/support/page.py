"""What a person does on the page of `memr3 serve`."""

import pytest
from playwright.sync_api import expect

_DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


def ask(tab, question, timeout=None):
    """Return the reply."""
    if not tab.locator("#asker").count():
        tab.get_by_role("link", name="Ask", exact=True).click()
    tab.get_by_label("Ask about your chats").fill(question)
    tab.keyboard.press("Enter")
    expect(tab.locator(".turn > h2").last).to_have_text(question)
    expect(tab.locator("#answered")).not_to_be_empty(timeout=timeout)
    return tab.locator(".turn").last.locator(".said")


def drop(tab, name, text):
    """Return the file's row on the Import page."""
    tab.evaluate(_DROP, [name, text])
    return tab.locator(".report").first


def click(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def press(tab, name):
    """Reach a button or a link with the Tab key alone, and press Enter."""
    for _ in range(40):
        tab.keyboard.press("Tab")
        if tab.evaluate("document.activeElement.textContent") == name:
            return tab.keyboard.press("Enter")
    pytest.fail(f"Tab does not reach {name}")
