"""The page in headless Chromium, which starts once. A scripted model tests control flow only."""

import threading
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from memr3 import Memory
from memr3.samples import CONVERSATION
from tests.support.browser import LEAST_CONTRAST, MARKUP
from tests.support.chat_server import ChatServer, Reply, error
from tests.support.http_server import TOKEN, on_thread, tls_proxy
from tests.support.notes import keeper
from tests.support.page import ask, click, drop, press

CODE = "def total(rows):\n    return sum(row.price for row in rows)  # " + "and so on." * 12
CHAT = "1/2/24, 00:00 - Ana: Hello\n1/2/24, 10:01 - Ben: Hi\n"
ENGINES = [pytest.param(None, id="sqlite"), pytest.param("postgres", marks=pytest.mark.engines)]


@pytest.mark.parametrize("running", ENGINES, indirect=True)
def test_import_ask_open_the_citation_correct_ask_again_and_forget(server, tab):
    expect(tab.get_by_role("heading")).to_have_text("Drop a chat export here to begin")
    assert TOKEN not in tab.url
    with tab.expect_file_chooser() as chooser:
        tab.get_by_role("button", name="Choose files").press("Enter")
    chooser.value.set_files(CONVERSATION)
    expect(tab.get_by_role("button", name="Import")).to_be_focused()
    tab.keyboard.press("Enter")
    expect(tab.locator(".report")).to_contain_text("Added 32 messages")

    def open_citation(question, place):
        reply = ask(tab, question)
        reply.locator("p", has_text=place).get_by_role("link").press("Enter")
        expect(tab.locator("#cited mark")).to_contain_text(place)
        expect(tab.locator("#cited")).to_be_in_viewport()
        expect(tab.locator("#cited")).to_be_focused()

    open_citation("Where does Rita work?", "Harbour Aquarium")
    expect(tab.locator(".message")).to_have_count(8)
    tab.go_back()
    expect(tab.locator(".m-reply")).to_contain_text("Harbour Aquarium")
    tab.go_forward()
    expect(tab.locator("#cited")).to_be_focused()
    press(tab, "Correct")
    expect(tab.get_by_label("The new text")).to_be_focused()
    tab.get_by_label("The new text").fill("Rita now works at the City Library.")
    press(tab, "Save")
    expect(tab.locator("#cited")).to_contain_text("City Library")
    tab.go_back()
    expect(tab.locator(".turn")).to_contain_text("This answer was cleared")
    click(tab, "Ask again")
    expect(tab.locator(".m-reply")).to_contain_text("City Library")

    open_citation("Where is it that Rita works?", "City Library")
    press(tab, "Forget")
    expect(tab.get_by_role("button", name="Cancel")).to_be_focused()
    tab.keyboard.press("Enter")
    assert server.memory.get("m15")
    tab.keyboard.press("Enter")  # the focus is back on the message's button
    expect(tab.get_by_role("dialog")).to_contain_text("City Library")
    press(tab, "Forget")
    expect(tab.locator(".message")).to_have_count(7)
    assert server.memory.get("m15") is None
    assert "Library" not in tab.evaluate("JSON.stringify(sessionStorage)")
    expect(ask(tab, "Where does Rita work now?")).not_to_contain_text("Library")
    tab.get_by_role("link", name="Import").click()
    click(tab.locator("#past"), "Undo")
    click(tab, "Undo the import")
    expect(tab.locator(".toast")).to_have_text("Undone.")
    assert server.memory.messages() == []


def test_back_shows_nothing_that_was_forgotten_elsewhere(server, tab):
    server.memory.add({"id": "pin", "speaker": "Ana", "text": "The locker code is zq4417."})
    server.memory.add({"speaker": "Ana", "text": "The locker is blue."})
    expect(ask(tab, "What is the locker code?")).to_contain_text("zq4417")
    tab.get_by_role("link", name="Chats").click()
    expect(tab.locator(".chat")).to_contain_text("zq4417")
    tab.get_by_role("link", name="Import").click()
    server.memory.forget(ids="pin")
    for shown in ".chat", ".turn":
        tab.go_back()
        expect(tab.locator(shown)).to_be_visible()
        assert "zq4417" not in tab.content()
    assert "zq4417" not in tab.evaluate("JSON.stringify(sessionStorage)")


@pytest.mark.parametrize(("answer", "left"), [("Forget it too", []), ("Keep", ["a"])])
def test_a_reply_that_repeats_a_forgotten_text_is_offered(server, tab, answer, left):
    said = [
        {"id": "q", "role": "user", "content": "The spare key is in shed 14."},
        {"id": "a", "role": "assistant", "content": "Noted: the spare key is in shed 14."},
        {"id": "z", "role": "user", "content": "Thanks."},
    ]
    server.memory.add(said, session="s")
    tab.goto(f"{server.url}/chat?at=q")
    tab.locator("#cited").get_by_role("button", name="Forget").click()
    tab.get_by_role("dialog").get_by_role("button", name="Forget").click()
    expect(tab.locator("blockquote")).to_have_text(said[1]["content"])
    tab.get_by_role("button", name=answer).click()
    expect(tab.locator(".toast")).to_have_text("Forgotten.")
    expect(tab.locator(".message")).to_have_count(len(left) + 1)
    assert [message.id for message in server.memory.messages()] == [*left, "z"]


def test_browsing_searching_and_paging(server, tab):
    server.memory.import_file(CONVERSATION)
    days = (f"2023-{month:02}-{day:02}" for month in range(1, 6) for day in range(1, 25))
    diary = [{"text": f"Entry {n}", "time": day, "title": "Diary"} for n, day in enumerate(days)]
    server.memory.add([entry | {"speaker": "Cy"} for entry in diary], session="long")
    for query, count in ("", 5), ("q=diary", 1), ("speaker=Ben", 4), ("since=2024-05-01", 2):
        tab.goto(f"{server.url}/chats?{query}")
        expect(tab.locator(".chat")).to_have_count(count)
    tab.goto(f"{server.url}/chats?until=2023-12-31")
    tab.locator(".chat").click()
    for link, first, last in ("Later", 50, 99), ("Later", 100, 119), ("Earlier", 50, 99):
        press(tab, f"{link} messages")
        expect(tab.locator(".message .text")).to_have_text(
            [f"Entry {n}" for n in range(first, last + 1)]
        )
    tab.get_by_label("A day").fill("2023-01-28")
    tab.get_by_role("button", name="Go to day").click()
    expect(tab.locator(".message .text").first).to_have_text("Entry 24")
    expect(tab.locator(".notice")).to_contain_text("Nothing was said on 28 January 2023")

    tab.get_by_role("link", name="Search").click()
    tab.get_by_label("Person").select_option("Ben")
    tab.get_by_label("Search all messages").fill("marathon")
    tab.keyboard.press("Enter")
    expect(tab.locator("mark").first).to_have_text("marathon")
    assert set(tab.locator(".message header b").all_text_contents()) == {"Ben"}


def test_a_user_signs_in_pins_and_corrects_a_fact(server, tab):
    said = {"role": "user", "content": "From now on, always answer in French."}
    server.memory.add(said, user="a/b")
    server.memory.facts.set("Ana", "lives in", "Prto & co", user="a/b")
    server.memory.add("Hello", user="zebediah")
    tab.get_by_role("button", name="Sign out").click()
    tab.get_by_label("Key").fill("错的")
    tab.keyboard.press("Enter")
    expect(tab.locator("#sign-in")).to_contain_text("not accepted")
    tab.get_by_label("Key").fill(server.keys.add("a/b") + " ")
    tab.keyboard.press("Enter")
    tab.get_by_role("link", name="Standing").click()
    tab.locator(".message", has_text="French").get_by_role("button", name="Pin").click()
    expect(tab.get_by_role("button", name="Pin", pressed=True)).to_have_count(1)
    tab.locator(".message", has_text="Prto").get_by_role("button", name="Correct").click()
    tab.get_by_label("The new text").fill("Porto")
    tab.get_by_role("button", name="Save").click()
    expect(tab.locator(".message", has_text="lives in")).to_contain_text("Porto")
    expect(tab.get_by_role("button", name="Pin", pressed=True)).to_have_count(1)
    assert "zebediah" not in tab.content()


def test_every_screen_keeps_text_as_text_fits_a_phone_and_can_be_read(server, tab):
    odd = {"id": MARKUP, "speaker": MARKUP, "text": f"Always say zebra {MARKUP}", "title": MARKUP}
    texts = ["我住在杭州。" * 20, "- أعيش في القاهرة!", f"Use this:\n```python\n{CODE}\n```\nDone."]
    server.memory.add([odd, *texts], session=MARKUP)
    server.memory.add("Hello", user=MARKUP)
    server.memory.facts.set(MARKUP, MARKUP, MARKUP)
    server.memory.pin(MARKUP)
    tab.set_viewport_size({"width": 340, "height": 700})

    def check():
        assert tab.evaluate("[window.ran, document.querySelector('img')]") == [None, None]
        assert tab.evaluate("document.documentElement.scrollWidth") <= 340, tab.url
        for theme in "dark", "light":
            tab.emulate_media(color_scheme=theme)
            contrast, element = tab.evaluate(LEAST_CONTRAST)
            assert contrast >= 4.5, (theme, element)

    ask(tab, "def total rows price")
    tab.get_by_text("How it was found").click()
    assert "\n    return sum" in tab.inner_text(".m-evidence")
    expect(ask(tab, "Who said zebra?")).to_contain_text("zebra")
    check()
    tab.goto(f"{server.url}/import")
    cell = '"' + MARKUP.replace('"', '""') + '"'
    expect(drop(tab, "<img src=x>.csv", f"speaker,text\n{cell},{cell}\n")).to_contain_text(
        "Read as"
    )
    check()
    for path in "/standing", "/search?q=zebra", "/chat?at=<img src=x>", "/chats":
        tab.goto(server.url + path)
        check()
    tab.locator(".chat").click()
    expect(tab.locator(".message")).to_have_count(4)
    assert tab.locator("pre").text_content() == CODE
    assert tab.locator(".text ul", has_text="القاهرة").evaluate("e => e.matches(':dir(rtl)')")
    tab.get_by_role("button", name="Forget", exact=True).first.click()
    expect(tab.locator("blockquote")).to_have_text(odd["text"])
    check()


def test_times_and_days_are_the_viewers_unless_a_chat_has_only_a_clock(server, tab):
    said = {"evening": "2024-07-09T03:30Z", "wall": "2024-07-08T00:00", "next": "2024-07-09T03:30"}
    said |= {"before": "2024-07-08T03:30Z"}
    server.memory.add(
        [{"id": id_, "text": f"Tacos {id_}", "time": at} for id_, at in said.items()], session="s"
    )
    server.memory.add({"id": "bare", "text": "A diary", "time": "2024-01-01"}, session="diary")
    tab.goto(f"{server.url}/search?q=tacos&since=2024-07-08&until=2024-07-08&order=oldest")
    times = tab.locator("#results header span.m-note")
    expect(times).to_have_text(["8 July 2024, 00:00", "8 July 2024, 20:30"])
    tab.goto(f"{server.url}/chat?at=bare")
    expect(tab.locator(".message")).not_to_contain_text("00:00")
    tab.goto(f"{server.url}/chats")
    expect(tab.locator(".chat").last).to_contain_text("1 January 2024")
    expect(ask(tab, "Tacos evening?")).to_contain_text('8 July 2024: "Tacos evening"')


def test_search_gives_totals_pages_repeats_and_forgets_several(server, tab):
    server.memory.add([f"The boiler, visit {n}" for n in range(80)], session="flat")
    server.memory.add([{"text": "Rent paid", "time": f"2024-{n:02}-01"} for n in range(1, 13)])
    tab.goto(f"{server.url}/search?q=boiler")
    expect(tab.locator("#total")).to_have_text("80 messages match · page 1")
    seen = tab.locator("#results .text").all_inner_texts()
    for page in 2, 3:
        tab.get_by_role("link", name="Next page").first.click()
        expect(tab.locator("#total")).to_contain_text(f"page {page}")
        seen += tab.locator("#results .text").all_inner_texts()
    assert len(seen) == len(set(seen)) == 80
    tab.goto(f"{server.url}/search?q=bolier")
    expect(tab.locator("#total")).to_contain_text("Nothing matches")
    expect(tab.locator(".loose")).to_contain_text("boiler")
    for path in "/search?q=rent&", "/chats?":
        tab.goto(f"{server.url}{path}since=2024-03-01&until=2024-02-01")
        expect(tab.get_by_role("search")).to_contain_text("From is later than To")

    tab.goto(f"{server.url}/search?q=rent")
    expect(tab.locator("#total")).to_have_text("12 messages match")
    tab.get_by_text("Said 11 more times").click()
    expect(tab.locator(".message:visible")).to_have_count(12)
    click(tab, "Select messages")
    click(tab, "All on this page")
    tab.get_by_label("Select this message").first.uncheck()
    click(tab, "Forget selected")
    click(tab.get_by_role("dialog", name="Forget 11 messages?"), "Forget")
    expect(tab.locator("#total")).to_have_text("1 message matches")

    tab.goto(f"{server.url}/chats?q=flat")
    tab.locator(".chat").click()
    click(tab, "Forget this chat")
    expect(tab.get_by_role("dialog")).to_contain_text("80 messages")
    click(tab.get_by_role("dialog"), "Forget")
    expect(tab.locator(".chat")).to_have_count(1)
    assert [(one.text, one.time.month) for one in server.memory.messages()] == [("Rent paid", 12)]


def test_a_name_with_direction_marks_is_not_taken_for_the_one_without(server, tab):
    marked = "\u202a+1 555\u202c"
    for name in marked, "+1 555":
        server.memory.add({"id": name, "speaker": name, "text": "Hello"}, session=name)
    tab.goto(f"{server.url}/chat?at={quote(marked)}")
    assert tab.locator(".message").get_attribute("data-id") == marked
    click(tab, "Forget this chat")
    click(tab.get_by_role("dialog"), "Forget")
    expect(tab.locator(".toast")).to_have_text("Forgotten.")
    assert [message.session for message in server.memory.messages()] == ["+1 555"]


@pytest.mark.engines
def test_behind_a_tls_proxy_a_revoked_key_signs_out_and_a_lost_server_is_named(browser, tmp_path):
    tab = browser.new_page(ignore_https_errors=True)
    with Memory(embeddings=None) as memory, on_thread(memory) as server:
        memory.import_file(CONVERSATION, user="ana")
        key = memory.keys.add("ana")
        with tls_proxy(server.url, tmp_path) as url:
            tab.goto(url)
            tab.get_by_label("Key").fill(key)
            tab.keyboard.press("Enter")
            expect(tab.locator("#asker")).to_be_visible()
            expect(ask(tab, "Who is Fig?")).to_contain_text("grey cat")
            assert [c["secure"] for c in tab.context.cookies() if c["value"] == key] == [True]
            memory.keys.revoke(key)
            click(tab, "Sign out")
            tab.get_by_label("Key").fill(key)
            assert key not in str(tab.context.cookies())
            assert tab.evaluate("sessionStorage.length") == 0
    tab.keyboard.press("Enter")
    expect(tab.locator("#sign-in")).to_contain_text("cannot be reached")
    tab.close()


def test_the_list_of_chats_follows_changes():
    with Memory(embeddings=None) as memory:
        memory.add({"id": "b", "text": "Second", "time": "2024-02-02", "speaker": "B"}, session="s")
        assert [chat.opening for chat in memory.chats()] == ["Second"]
        memory.add({"id": "a", "text": "First", "time": "2024-01-01", "speaker": "A"}, session="s")
        [chat] = memory.chats()
        assert (chat.first_id, chat.messages, [*chat.speakers]) == ("a", 2, ["B", "A"])
        memory.forget(ids="a", erase="later")
        assert [chat.opening for chat in memory.chats()] == ["Second"]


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


def test_a_dropped_file_says_what_is_skipped_or_why_it_failed(server, tab):
    expect(drop(tab, "cut.zip", "PK\x03\x04 and no more")).to_contain_text("cut.zip is truncated")
    row = drop(tab, "chat.csv", "speaker,text\nAna,Hello\nBen,\n")
    expect(row).to_contain_text("1 new message")
    expect(row).to_contain_text("Skipped 1: empty")
    click(row, "Cancel")
    expect(tab.locator(".report")).to_have_count(1)
    assert server.memory.users() == []


def test_an_import_asks_what_is_unclear_and_who_i_am_and_can_restore(server, tab):
    row = drop(tab, "WhatsApp Chat with Book club.txt", CHAT)
    row.get_by_label("1/2/2024 is").select_option("1 February")
    expect(row.locator("tr").first).to_have_text("1 February 2024, 00:00AnaHello")
    for zone, told in ("Tokio", "is not a time zone"), ("+09:00", "31 January 2024, 07:00"):
        row.get_by_label("time zone").fill(zone)
        tab.keyboard.press("Enter")
        expect(row).to_contain_text(told)
    assert server.memory.messages() == []
    click(row, "Import")
    row.get_by_label("Ben", exact=True).check()
    click(row, "Save")
    expect(row).to_contain_text("“I” now means Ben.")
    hello, hi = server.memory.messages()
    assert (hello.time.isoformat(), server.memory.names()) == ("2024-02-01T00:00:00+09:00", ["Ben"])
    expect(tab.locator("#past")).to_contain_text("2 messages")

    server.memory.forget(ids=hello.id)
    server.memory.correct(hi.id, "Hey")
    expect(drop(tab, "chat.txt", CHAT)).to_contain_text("1 correction of yours will be kept")
    expect(row).to_contain_text("nothing new")
    row.get_by_label("Bring back 1 forgotten message").check()
    click(row, "Import")
    expect(row).to_contain_text("Added 1 message")
    expect(row.locator(".names")).to_have_count(0)
    for path in "/chats", "/search":
        tab.goto(f"{server.url}{path}?q=book club")
        expect(tab.locator(".chat b")).to_have_text("Book club")


def test_an_admin_chooses_the_columns_of_a_table_for_the_user_in_the_picker(server, tab):
    server.keys.add("cy")
    tab.goto(f"{server.url}/import")
    with tab.expect_navigation():
        tab.get_by_label("User").select_option("cy")
    row = drop(tab, "t.csv", "When,Who said it,What was said\n2024-03-02,Ana,Plums\n")
    expect(row).to_contain_text("For the memory of cy.")
    for field, header in ("Text", "What was said"), ("Speaker", "Who said it"), ("Time", "When"):
        expect(row.locator(".notice")).to_contain_text(field.lower())
        row.get_by_label(field).select_option(label=header)
    expect(row.locator("tr")).to_have_text("2 March 2024AnaPlums")
    click(row, "Import")
    expect(row).to_contain_text("Added 1 message")
    [said] = server.memory.messages(user="cy")
    assert (said.speaker, said.time.day, server.memory.users()) == ("Ana", 2, ["cy"])
