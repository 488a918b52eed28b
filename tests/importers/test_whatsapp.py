import pytest

from memr3.core.errors import InputError


@pytest.mark.parametrize(
    "header",
    [
        "20/01/19, 21:23 - ",
        "20.01.2019 21:23 - ",
        "20-01-2019 21.23 – ",
        "2019-01-20, 9:23 p.m. - ",
        "1/20/19, 9:23\u202fPM - ",
        "20/1/19 9:23\xa0p.\xa0m. - ",
        "\ufeff[20/01/2019, 21:23:00] ",
        "\u200e[2019/1/20 下午9:23:00] ",
        "2019. 1. 20. 오후 9:23 - ",
        "20.01.19, 9:23 nachm. - ",
        "20.1.2019 klo 21.23 - ",
        "20/01/2019 à 21:23 - ",
        "\u200f٢٠\u200f/١\u200f/٢٠١٩، ٩:٢٣ م - ",
        "[20/1/2562 BE, 21:23:00] ",
        "[21:23, 20/01/2019] ",
        "20/01/19 21:23:00: ",
        "20/01/2019, 9:23 in the evening - ",
        "20.01.19, 9:23 abends - ",
        "20/01/2019 9:23 da noite - ",
        "20.01.19 г., 21:23 ч. - ",
        "2019-01-20 21 h 23 - ",
        "20/1/19, 9:23 μ.μ. - ",
        "20/1/19, रात 9:23 - ",
        "20/1/62 21:23 น. - ",
        "[1/20/R1, 21:23:00] ",
        "[20/01/2019, 9:23:00\u2009PM] - ",
        "20 Jan 2019, 21:23 - ",
        "[20-Jan-19, 9:23:00 PM] ",
        "Jan 20, 2019, 9:23 PM - ",
        "[January 20, 2019 at 9:23 PM] ",
        "20 Jan 2019 21:23:00: ",
        "20. Januar 2019 um 21:23 - ",
        "20 de ene. de 2019 21:23 - ",
        "20 janv. 2019 à 21:23 - ",
        "20 января 2019 г., 21:23 - ",
    ],
)
def test_header_variants(load, header):
    got = load(f"{header}\u202aAna\u202c: Note: hi\n\nmore\n")
    assert (got.said, got.times) == ([("Ana", "Note: hi\n\nmore")], ["2019-01-20T21:23:00"])
    assert (got.log.formats, got.log.warnings) == (["whatsapp"], [])


def test_a_header_with_no_year_gives_no_time(load):
    got = load("Jan 20, 9:23 PM - Ana: Hi\nJan 21, 10:23 PM - Bo: Yes")
    assert (got.said, got.times) == ([("Ana", "Hi"), ("Bo", "Yes")], [None, None])
    assert got.log.warnings


def test_a_name_needs_no_space_after_its_colon(load):
    lines = ["Bo Li:Just about", "Bo Li:Note: 9:30", "Ana :): Hi", "+1 (555) 010-0000:8"]
    notices = ["Ana set the link https://example.org", "Call starts at 10:30"]
    got = load("".join(f"20/01/19, 11:23 - {line}\n" for line in lines + notices))
    assert got.said == [
        ("Bo Li", "Just about"),
        ("Bo Li", "Note: 9:30"),
        ("Ana :)", "Hi"),
        ("+1 (555) 010-0000", "8"),
    ]


def test_twelve_am_is_midnight_and_a_zone_can_be_named(load):
    got = load("7/20/19, 12:05 AM - A: x\n7/20/19, 12:05 PM - A: y", timezone="Europe/Lisbon")
    assert got.times == ["2019-07-20T00:05:00+01:00", "2019-07-20T12:05:00+01:00"]


def test_the_night_spans_midnight(load):
    clocks = ["11:05 at night", "12:05 at night", "1:05 at night", "12:05 in the afternoon"]
    got = load("".join(f"20/01/19, {clock} - A: x\n" for clock in clocks))
    assert [time[11:13] for time in got.times] == ["23", "00", "01", "12"]


def on(*dates):
    return "".join(f"{date}, 10:00 - Ana: Hi\n" for date in dates)


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        (["01/02/24", "13/02/24"], "2024-02-01"),
        (["01/02/24", "01/13/24"], "2024-01-02"),
        (["05/02/24", "01/03/24"], "2024-02-05"),
        (["02/05/24", "03/01/24"], "2024-02-05"),
        (["24/03/30", "24/04/02"], "2024-03-30"),
        (["03/03/24"], "2024-03-03"),
    ],
)
def test_the_date_order_is_settled_by_the_whole_file(load, dates, first):
    got = load(on(*dates))
    assert (got.times[0][:10], got.log.warnings) == (first, [])


def test_an_unclear_order_is_refused_until_an_option_settles_it(load):
    text = on("01/02/24", "01/03/24")
    with pytest.raises(InputError, match="--day-first or --month-first"):
        load(text)
    for day_first, day in ((True, "2024-02-01"), (False, "2024-01-02")):
        got = load(text, day_first=day_first)
        assert (got.times[0][:10], got.log.warnings) == (day, [])
    with pytest.raises(InputError, match=r"20/1/2024.*Leave out --month-first"):
        load(on("20/01/24"), day_first=False)


def test_a_date_of_another_calendar_is_no_time(load):
    got = load(on("1402/05/24"))
    assert got.times == [None]
    assert "1402/05/24" in got.log.warnings[0]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("<Media omitted>", None),
        ("<Médias omis>", None),
        ("<Multimedia omitido>\nMira esto", "Mira esto"),
        ("IMG-20190120-WA0001.jpg (bifogad fil)", None),
        ("IMG-20190120-WA0001.jpg (file attached)\nMy cat", "My cat"),
        ("Our plan.pdf (file attached)\nOur plan.pdf", None),
        ("Diese Nachricht wurde gelöscht.", None),
        ("You deleted this message", None),
        ("Missed voice call", None),
        ("null", None),
        ("이 메시지는 삭제되었습니다", None),
        ("这条消息已被删除。", None),
        ("Usunąłeś(aś) tę wiadomość", None),
        ("Denne besked blev slettet.", None),
        ("Nasz plan.docx (załączony plik)\nNasz plan.docx", None),
        ("Bo Berg.vcf (fail lisatud)", None),
        ("Cafe Azul (Porto): https://foursquare.com/v/4e89", None),
        ("we are here: https://maps.google.com/?q=41.1,-8.6", ...),
        ("plan.pdf (the one I told you about)", ...),
        ("<3 you ->", ...),
        ("use <my credit card>", ...),
        ("Standort: https://maps.google.com/?q=41.1,-8.6", None),
        ("", None),
        ("Soon <This message was edited>", "Soon"),
        ("Bald <Diese Nachricht wurde bearbeitet.>", "Bald"),
        ("POLL:\nWhen?\nOPTION: Now (1 vote)", ...),
        ("I <3 you and <b>this</b>", ...),
        ("<div>\nhello\n</div>", ...),
        ("see example.com (it is good)", ...),
        ("This message was deleted by my cat", ...),
        ("\u200fשלום", "שלום"),
        ("copied:\n2 Mar 2024, 10:15 - Bo: hi", ...),
        ("copied:\n[10:15, 2/3/2024] Bo: hi", ...),
    ],
)
def test_android_placeholders(load, text, kept):
    got = load(f"20/01/19, 11:23 - Ana: {text}\n20/01/19, 11:24 - Bo: end")
    assert got.texts[:-1] == ([] if kept is None else [text if kept is ... else kept])
    assert got.log.skipped.total() == (kept is None)


@pytest.mark.parametrize(
    ("mark", "text", "kept"),
    [
        ("", "\u200eViestit ja puhelut on salattu.", None),
        ("\u200e", "\u200ekuva jätetty pois", None),
        ("\u200f", "\u200fהתמונה הושמטה", None),
        ("\u200e", "My cat \u200eimage omitted", "My cat"),
        ("\u200e", "From example.com \u200eimage omitted", "From example.com"),
        ("\u200e", "plan.docx \u200edocument omitted", None),
        ("\u200e", "My cat \u200e<Anhang: 00000012-PHOTO.jpg>", "My cat"),
        ("\u200e", "plan.pdf • \u200e3 pages \u200edocument omitted", None),
        ("\u200e", "Look\nhere \u200e<attached: 00000012-PHOTO.jpg>", "Look\nhere"),
        ("", "Pian \u200e<Tätä viestiä muokattiin>", "Pian"),
        ("", "\u200eUMFRAGE:\nWann?\n\u200eOPTION: Jetzt", "UMFRAGE:\nWann?\nOPTION: Jetzt"),
    ],
)
def test_ios_flags_its_own_text_in_any_language(load, mark, text, kept):
    got = load(f"{mark}[20/01/19, 11:23:00] Ana: {text}\n[20/01/19, 11:24:00] Bo: end")
    assert got.texts[:-1] == ([kept] if kept else [])


def test_system_lines_are_skipped_whatever_they_quote(load):
    got = load(
        '20/01/19, 11:20 - Ana changed the subject to "Plan: B"\n'
        "20/01/19, 11:21 - Bo left\n"
        "20/01/19, 11:22 - +1 (555) 010-0000: Hi\n"
    )
    assert (got.said, got.log.skipped) == ([("+1 (555) 010-0000", "Hi")], {"notice": 2})


def test_a_zip_gives_the_chat_and_not_what_was_sent_in_it(load, zipped):
    files = {"_chat.txt": on("20/01/19"), "00000002-list.txt": "milk", "1.jpg": b"\xff\xd8\xff\0"}
    assert load(zipped(files)).said == [("Ana", "Hi")]


@pytest.mark.parametrize(("name", "text"), [("Bo 6'2\"", 'a "b"'), ("Ana «work", "Hi")])
def test_a_name_may_hold_a_lone_quote(load, name, text):
    assert load(f"20/01/19, 11:20 - {name}: {text}").said == [(name, text)]


@pytest.mark.parametrize(("day", "name"), [("2024-01-20", "log.txt"), ("20/01/24", "diary.md")])
def test_a_diary_or_log_is_a_document_and_loses_no_line(load, day, name):
    text = "\n".join(f"{day} 11:23 - {line}" for line in ("Shop: milk", "Met Ana", "Dentist"))
    assert load(text, name).said == [(None, text)]


def test_a_diary_that_mentions_whatsapp_is_a_document(load):
    days = ["Ran", "Swam", "Read", "Wrote end-to-end tests", "Left WhatsApp"]
    diary = "".join(f"Jan {n}, 2024, 9:00 - {did}\n" for n, did in enumerate(days, 1))
    assert load(diary, "diary.txt").texts == [diary.strip()]


ANDROID = "20/01/19, 21:23 - Ana: Hello\n"
RENAMED = '20/01/19, 21:24 - Ana changed the group name from "Books" to "Book club"\n'
IOS = "[20/01/19, 21:23:00] Ana: Hello\n"
NOTICE = "[20/01/19, 21:22:00] Book club: \u200eMessages and calls are end-to-end encrypted.\n"


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("WhatsApp Chat with Book club (2).txt", ANDROID, "Book club"),
        ("Chat de WhatsApp con Book club.txt", ANDROID, "Book club"),
        ("WhatsApp-Chat mit Dr. de Wit.txt", ANDROID, "Dr. de Wit"),
        ("与读书会的 WhatsApp 聊天.txt", ANDROID, "读书会"),
        ("WhatsApp Chat - Book club.zip", IOS, "Book club"),
        ("_chat.txt", NOTICE + IOS, "Book club"),
        ("chat.txt", ANDROID + RENAMED, "Book club"),
        ("chat.txt", ANDROID, None),
        ("_chat.txt", IOS, None),
    ],
)
def test_a_chat_has_its_name(load, zipped, name, text, title):
    [message] = load(zipped({"_chat.txt": text}) if name.endswith(".zip") else text, name).messages
    assert (message.metadata or {}).get("title") == title


def test_a_group_of_two_writers_is_not_their_own_chat(load):
    text = ANDROID + "20/01/19, 21:24 - Tom: Hi\n"
    own, group = (load(text, f"WhatsApp Chat with {name}.txt") for name in ("Ana", "Wedding"))
    assert own.messages[0].session == "whatsapp-Ana-Tom" != group.messages[0].session
