"""Telegram, Slack, Messenger, Discord and LINE."""

import pytest


def telegram(number, text, **extra):
    fields = {"id": number, "type": "message", "date": "2024-03-02T11:00:00", "from": "Ana"}
    return {**fields, "text": text, **extra}


def test_telegram_account_export(load):
    poll = {"question": "When?", "answers": [{"text": "Now"}, {"text": "Later"}]}
    messages = [
        {"id": 1, "type": "service", "date": "2024-03-02T10:00:00", "actor": "Ana", "text": ""},
        telegram(2, ["See ", {"type": "bold", "text": "this"}, "!"], date_unixtime="1709373600"),
        telegram(3, "", photo="a.jpg"),
        telegram(4, "", poll=poll, **{"from": None, "from_id": 77}),
        telegram(5, "News", forwarded_from="Daily"),
    ]
    got = load(
        {
            "about": "An export",
            "contacts": {"list": [{"first_name": "Bo", "date": "2024-01-01T00:00:00"}]},
            "chats": {"list": [{"id": 1, "messages": messages}, {"id": 3, "messages": []}]},
            "left_chats": {"list": [{"id": 2, "messages": [telegram(2, "Bye")]}]},
        }
    )
    assert got.said == [
        ("Ana", "See this!"),
        ("77", "When?\nNow\nLater"),
        ("Ana", "News"),
        ("Ana", "Bye"),
    ]
    assert got.times[:2] == ["2024-03-02T10:00:00+00:00", "2024-03-02T11:00:00"]
    assert got.ids == ["telegram-1/2", "telegram-1/4", "telegram-1/5", "telegram-2/2"]
    assert got.messages[2].metadata == {"forwarded_from": "Daily"}
    assert got.log.skipped == {"notice": 1, "media without text": 1}


def slack(second, text, user="U1", **extra):
    return {
        "type": "message",
        "ts": f"{1700000000 + second}.000100",
        "user": user,
        "text": text,
        **extra,
    }


WORKSPACE = {
    "team/users.json": [
        {"id": "U1", "profile": {"display_name": "", "real_name": "Ana Lima"}},
        {"id": "U2", "profile": {"display_name": "bo", "real_name": "Bo Berg"}},
    ],
    "team/channels.json": [{"id": "C1", "name": "general"}],
    "team/general/2023-11-14.json": [
        slack(0, "<@U1> has joined", subtype="channel_join"),
        slack(9, "reply", "U2", thread_ts="1700000001.000100"),
    ],
    "team/general/2023-11-15.json": [
        slack(1, "<@U2> <!here> <#C1> <https://example.org|docs> &lt;@U2&gt; &amp;lt;"),
        slack(10, "Built", None, subtype="bot_message", username="ci"),
        slack(11, "", files=[{}]),
        slack(12, "gone", subtype="tombstone"),
    ],
    "team/empty/2023-11-15.json": [],
    "team/D9/2023-11-14.json": [slack(2, "psst", "U3", user_profile={"real_name": "Cy"})],
}


def test_slack_merges_days_and_resolves_names(load, zipped):
    got = load(zipped(WORKSPACE))
    assert got.said == [
        ("Cy", "psst"),
        ("Ana Lima", "@bo @here #general docs (https://example.org) <@U2> &lt;"),
        ("bo", "reply"),
        ("ci", "Built"),
    ]
    assert got.sessions == ["slack-D9", "slack-general-C1"]
    assert got.messages[2].metadata == {"thread_ts": "1700000001.000100"}
    assert got.log.skipped == {"notice": 2, "media without text": 1}
    assert (got.log.warnings, got.log.bytes_read) == ([], got.log.bytes_total)


def test_a_lone_slack_day_has_the_ids_that_it_has_in_its_export(load, zipped):
    day = load(WORKSPACE["team/general/2023-11-14.json"])
    assert day.said == [("U2", "reply")]
    assert day.ids[0] in load(zipped(WORKSPACE)).ids


def test_a_file_named_by_its_day_need_not_be_slack(load, zipped):
    got = load(zipped({"logs/2024-03-02.json": [{"role": "user", "content": "Hi"}]}))
    assert (got.texts, got.log.formats) == (["Hi"], ["openai"])


def test_a_telegram_folder_gives_the_chat_and_not_the_files_sent_in_it(load, zipped):
    chat = {"id": 7.0, "messages": [telegram(1.0, "Hi")]}
    got = load(zipped({"x/result.json": chat, "x/chats/chat_1/files/list.txt": "milk"}))
    assert (got.texts, got.ids) == (["Hi"], ["telegram-7/1"])


def test_telegram_keeps_link_targets_rich_messages_and_checklists(load):
    def plain(text):
        return {"type": "plain", "text": text}

    link = {"type": "text_link", "text": "here", "href": "https://example.org"}
    spans = [
        plain("Code "),
        {"type": "bold", "text": plain("7741 ")},
        link | {"text": plain("map")},
    ]
    item = {"task_state": "checked", "content": "text", "text": plain("Tent")}
    blocks = [
        {"type": "paragraph", "text": {"type": "concat", "text": spans}},
        {"type": "list", "kind": "bullet", "items": [item]},
        {"type": "table", "rows": [{"cells": [{"text": plain("a")}, {"text": plain("b")}]}]},
        {"type": "photo", "photo": "a.jpg", "caption": {"text": plain("Gate")}},
    ]
    messages = [
        telegram(1, ["See ", link]),
        telegram(2, "", rich_message={"blocks": blocks}),
        telegram(3, "", todo_list={"title": "Buy", "answers": [{"text": "Milk"}]}),
    ]
    assert load({"messages": messages}).texts == [
        "See here (https://example.org)",
        "Code 7741 map (https://example.org)\n[x] Tent\na | b\nGate",
        "Buy\nMilk",
    ]


SPANS = [{"type": "text", "text": "Hi "}, {"type": "user", "user_id": "U2"}]
RICH = {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": SPANS}]}
SECTION = {"type": "section", "text": {"text": "Deploy failed"}, "fields": [{"text": "*Env* prod"}]}


@pytest.mark.parametrize(
    ("text", "extra", "shown"),
    [
        ("*Hi* <@U2>", {"blocks": [RICH]}, "*Hi* @U2"),
        ("", {"blocks": [RICH]}, "Hi @U2"),
        ("H*i* <@U2|bo> :+1:", {"blocks": [RICH]}, "H*i* @bo :+1:"),
        ("News", {"blocks": [RICH], "bot_id": "B1"}, "News\nHi @U2"),
        ("", {"blocks": [{"type": "card", "body": {"text": "Due"}}]}, "Due"),
        ("", {"blocks": [{"elements": [{"type": "date", "fallback": "9 June"}]}]}, "9 June"),
        ("", {"attachments": [{"text": "Paid", "footer": "Order 7"}]}, "Paid\nOrder 7"),
        ("Deploy failed", {"blocks": [SECTION]}, "Deploy failed\n*Env* prod"),
        ("Alert", {"blocks": [SECTION]}, "Alert\nDeploy failed\n*Env* prod"),
        (
            "see",
            {"attachments": [{"is_share": True, "author_name": "Bo", "text": "June"}]},
            "see\nForwarded from Bo: June",
        ),
        (
            "",
            {
                "attachments": [
                    {"is_share": True, "message_blocks": [{"message": {"blocks": [RICH]}}]}
                ]
            },
            "Forwarded: Hi @U2",
        ),
        (
            "",
            {"attachments": [{"title": "CI", "fields": [{"title": "Job", "value": 7}]}]},
            "CI\nJob: 7",
        ),
        ("", {"attachments": [{"fallback": "Build 7"}]}, "Build 7"),
    ],
)
def test_slack_keeps_blocks_attachments_and_forwards_once(load, text, extra, shown):
    assert load([slack(1, text, **extra)]).texts == [shown]


def test_messenger_mends_its_text_and_joins_a_threads_files(load, zipped):
    def said(second, content, **extra):
        fields = {"sender_name": "Zo\xc3\xab Li", "timestamp_ms": 1720829500000 + second * 1000}
        return {**fields, "content": content, **extra}

    newer = [
        said(5, "Zo\xc3\xab sent an attachment.", share={"link": "https://example.org"}),
        said(4, "Reacted \xf0\x9f\x98\x82 to your message "),
        said(3, "The call ended.", call_duration=9),
        said(2, None, photos=[{}]),
        said(1, "Caf\xc3\xa9?"),
    ]
    files = {
        f"inbox/zoe/message_{n}.json": {"messages": part, "thread_path": "inbox/zoe_1234567"}
        for n, part in ((1, newer), (2, [said(0, "Olé")]))
    }
    got = load(zipped(files | {"inbox/zoe/files/list.txt": "milk"}))
    assert got.said == [("Zoë Li", text) for text in ("Café?", "https://example.org", "Olé")]
    assert got.sessions == ["messenger-1234567"]
    assert got.log.skipped == {"notice": 2, "media without text": 1}


def test_an_encrypted_messenger_chat(load):
    said = {"senderName": "Zoë", "text": "你好", "timestamp": 1720829500000, "type": "text"}
    got = load({"threadName": "Zoë_1", "messages": [said, said | {"isUnsent": True}]})
    assert (got.said, got.times) == ([("Zoë", "你好")], ["2024-07-13T00:11:40+00:00"])


def test_discord_as_exported_and_from_the_api(load):
    def said(number, content, **extra):
        fields = {"id": str(number), "timestamp": f"2025-05-06T18:0{number}:00+02:00"}
        return {**fields, "content": content, "author": {"name": "a1", "nickname": "Ana"}, **extra}

    url = "https://example.org"
    messages = [
        said(
            1,
            f"<@5> {url}",
            mentions=[{"id": "5", "username": "bo"}],
            embeds=[{"url": url, "title": "Ad"}],
        ),
        said(2, "Pinned a message.", type="ChannelPinnedMessage"),
        said(3, "", type="Reply", forwardedMessage={"content": "Raid"}),
        said(4, "", type=0, embeds=[{"title": "Roll", "fields": [{"name": "d6", "value": "4"}]}]),
        said(5, "", attachments=[{}]),
    ]
    got = load({"channel": {"id": "2", "name": "general"}, "messages": messages})
    assert got.said == [("Ana", t) for t in (f"@bo {url}", "Forwarded: Raid", "Roll\nd6: 4")]
    assert (got.sessions, got.ids) == (["discord-2"], load(messages[::-1]).ids)


def test_discord_keeps_the_text_of_a_bots_components(load):
    layout = [{"type": 17, "components": [{"type": 10, "content": "Raid"}, {"label": "Join"}]}]
    said = {"id": "1", "timestamp": "2025-05-06T18:00Z", "author": {"username": "bot"}}
    assert load([said | {"content": "", "components": layout}]).texts == ["Raid"]


def test_discords_data_package(load, zipped):
    said = {"ID": 10, "Timestamp": "2025-05-06 16:00:00", "Contents": "Raid", "Attachments": ""}
    got = load(zipped({"messages/c2/messages.json": [said]}))
    assert (got.said, got.times) == ([("user", "Raid")], ["2025-05-06T16:00:00+00:00"])
    assert got.sessions == ["discord-2"]


@pytest.mark.parametrize(
    "heading", ["[LINE] Chat history with Bo\nSaved on: 2026/02/28 12:00\n\n", ""]
)
@pytest.mark.parametrize(
    ("day", "clock"),
    [
        ("2026/02/27 Fri", "22:15"),
        ("2026/02/27(金)", "午後10:15"),
        ("2026/02/27（五）", "下午10:15"),
        ("2026.02.27 Friday", "22:15"),
        ("Fri, 02/27/2026", "10:15PM"),
        ("Fri, 27/02/2026", "10:15 pm"),
        ("Friday, February 27, 2026", "10:15 PM"),
        ("2026년 2월 27일 금요일", "오후 10:15"),
        ("ศ. 27/02/2569 BE", "22:15"),
    ],
)
def test_line(load, heading, day, clock):
    lines = [
        'Ana Li\t"Say ""hi""\n\n2026/03/01\nnow"',
        "Bo\t[Photo]",
        "\tBo left",
        "Bo\t☎ Missed call",
    ]
    said = "".join(f"{clock}\t{line}\n" for line in [*lines, 'Bo\t"Ok'])
    got = load(f"{heading}{day}\n{said}\n{day}\n{clock}\tBo\tBye", "chat.txt")
    assert got.said == [("Ana Li", 'Say "hi"\n\n2026/03/01\nnow'), ("Bo", '"Ok'), ("Bo", "Bye")]
    assert set(got.times) == {"2026-02-27T22:15:00"}
    assert got.log.skipped == {"notice": 2, "media without text": 1}


def test_lines_hour_24_is_the_days_first(load):
    assert load("2026/02/27 Fri\n24:05\tAna\tUp?", "chat.txt").times == ["2026-02-27T00:05:00"]


def test_line_from_the_desktop_app(load):
    got = load("2026.02.27 Friday\n22:15 Ana See you\n22:16 Bo Stickers\n", "chat.txt")
    assert got.said == [("Ana", "See you")]
