"""Ask and Standing, in headless Chromium. A scripted model tests control flow only."""

import threading

from playwright.sync_api import expect

from memr3 import Memory
from memr3.samples import CONVERSATION
from tests.support.chat_server import ChatServer, Reply, error
from tests.support.http_server import TOKEN, on_thread
from tests.support.notes import keeper
from tests.support.page import ask, click


def test_a_follow_up_has_the_thread_until_it_starts_afresh(server, tab):
    server.memory.import_file(CONVERSATION)
    tab.reload()
    expect(ask(tab, "Where did Ana move to?")).to_contain_text("Porto")
    expect(ask(tab, "and when?")).to_contain_text("February 2024")
    expect(tab.locator(".said:not(.unsure)")).to_have_count(2)
    with tab.expect_navigation():
        click(tab, "Start afresh")
    expect(ask(tab, "and when?")).to_have_text("Not found No message was found that answers this.")
    expect(tab.locator(".turn")).to_have_count(1)


def test_a_follow_up_repeats_nothing_that_was_forgotten_elsewhere(server, tab):
    server.memory.add([{"id": "pin", "text": "The locker code is zq4417."}, "The locker is blue."])
    tab.reload()
    expect(ask(tab, "What is the locker code?")).to_contain_text("zq4417")
    server.memory.forget(ids="pin", erase="later")
    with tab.expect_request("**/ask?*") as sent:
        ask(tab, "What colour is the locker?")
    assert "zq4417" not in sent.value.post_data + tab.content()


def test_a_question_about_me_is_unsure_until_i_say_who_i_am(server, tab):
    server.memory.import_file(CONVERSATION)
    tab.reload()
    expect(ask(tab, "What am I allergic to?").locator(".m-pill")).to_have_text("Unsure")
    assert "set_names" not in tab.content()
    tab.get_by_label("Ana", exact=True).check()
    click(tab, "Save")
    expect(tab.locator(".said:not(.unsure)")).to_contain_text("walnuts")
    assert server.memory.names() == ["Ana"]


def test_a_slow_model_shows_its_time_and_retries_stops_and_is_not_asked_by_back(tab):
    go_on = threading.Event()
    slow = [error(503), lambda _: Reply() if go_on.wait(120) else None]
    with Memory(embeddings=None) as memory, ChatServer(slow, default=Reply()) as model:
        memory.import_file(CONVERSATION)
        with on_thread(memory, model="small", base_url=model.url) as other:
            tab.goto(f"{other.url}/?token={TOKEN}")
            tab.goto(f"{other.url}/?q=Who is Fig?")
            expect(tab.locator(".waiting")).to_contain_text("The model failed. Try 2 of 4")
            expect(tab.locator(".time")).to_contain_text(" s")
            click(tab, "Stop")
            expect(tab.locator(".again")).to_contain_text("Stopped.")
            go_on.set()
            click(tab, "Ask again")
            tab.locator(".said a").first.click()
            expect(tab.locator("#cited")).to_be_visible()
            calls = len(model.requests)
            tab.go_back()
            expect(tab.locator(".said")).to_contain_text("Fig")
            assert len(model.requests) == calls
            model.default = error(401)
            ask(tab, "How old is she?")
            assert "Who is Fig?" in model.requests[-1]["messages"][-1]["content"]
            expect(tab.locator(".again").last).to_contain_text("small")


def test_standing_updates_the_notes_and_dismisses_a_line(tab):
    model = keeper()
    with Memory(embeddings=None) as memory, on_thread(memory, model=model) as other:
        memory.add(["Hi there. I live in Leeds.", "I am allergic to nuts."], session="s")
        tab.goto(f"{other.url}/?token={TOKEN}")
        tab.get_by_role("link", name="Standing").click()
        expect(tab.locator("#tail .message")).to_have_count(2)
        expect(tab.locator(".notice")).to_contain_text("2 messages of yours. That takes 1 call")
        assert model.calls == []
        click(tab, "Update the notes")
        expect(tab.locator(".toast")).to_contain_text("Made 2 notes, with 1 call")
        expect(tab.locator("#tail .message, .notice")).to_have_count(0)
        click(tab.locator(".message", has_text="nuts"), "Dismiss")
        expect(tab.locator("#notes .text")).to_have_text(["I live in Leeds."])
        assert len(memory.messages()) == 2
        click(tab, "Undo")
        expect(tab.locator("#notes .message")).to_have_count(2)
        tab.get_by_role("link", name="in its chat").first.click()
        expect(tab.locator("#cited mark")).to_have_text("I live in Leeds.")
