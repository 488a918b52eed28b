"""Telegram and Slack."""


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
