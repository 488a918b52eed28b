"""Import, in headless Chromium."""

from playwright.sync_api import expect

from tests.support.page import click, drop

CHAT = "1/2/24, 00:00 - Ana: Hello\n1/2/24, 10:01 - Ben: Hi\n"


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
