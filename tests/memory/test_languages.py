"""Search by words alone, in other languages and in talk about code. The texts are invented."""

import json
from pathlib import Path

import pytest

from memr3 import Memory, MemR3, MemR3Warning

GERMAN = [
    "Der Zug war wieder zu spät, und mittags gab es nur Suppe.",
    "Meine Schwester hat wegen der Feier angerufen.",
    "Morgen soll es regnen, aber die Blumen brauchen ohnehin Wasser.",
]
ENGLISH = ["The train was late again.", "We had soup for lunch.", "My parents are in town."]


def found(memory, query, **options):
    return [hit.text for hit in memory.search(query, **options)]


@pytest.mark.parametrize(
    ("others", "text", "query"),
    [
        (["Поезд опоздал."], "Я продлила страховку до осени.", "страховка"),
        (["تأخر القطار."], "وجدت الشقة الجديدة.", "شقه"),
        (["מחר ירד גשם."], "אני גרה בחיפה.", "חיפה"),
        (["Tren gecikti."], "Ispanağı unutma.", "ıspanak"),
        (["Pada deszcz."], "Mieszkam w Warszawie.", "Warszawa"),
        (GERMAN, "Meine Haftpflichtversicherung läuft aus.", "Versicherung"),
        (GERMAN, "Mein Zahnarzt heißt Brandt.", "Arzt"),
        (ENGLISH, "I have to renew my Haftpflichtversicherung.", "Versicherung"),
        (ENGLISH, "I patched computeInvoiceTotal.", "invoice total"),
        (ENGLISH, "The fix is in 9f3ac21e7b.", "9f3ac21"),
        (["I like C#.", "Take vitamin C."], "The engine is written in C++ these days.", "C++"),
    ],
)
def test_another_form_of_the_word_is_found_and_quoted(memory, others, text, query):
    memory.add(others, session="one")
    assert text not in found(memory, query)  # what is added after a search must be seen too
    memory.add([text], session="two")
    assert found(memory, query)[0] == text
    assert found(memory, query, order="newest") == [text]
    assert MemR3(memory).ask(query).evidence[0].quote == text


def test_the_word_itself_ranks_above_its_compounds(memory):
    texts = ["Die Versicherung läuft aus.", "Die Hausratversicherung läuft aus."]
    for number, text in enumerate([*GERMAN, *reversed(texts)]):
        memory.add([text], session=str(number))
    assert found(memory, "Versicherung") == texts


def test_an_english_word_is_not_looked_for_inside_others(memory):
    memory.add(ENGLISH)
    assert found(memory, "rent") == found(memory, "rain") == []


def test_forms_are_the_users_own_and_go_when_forgotten(memory):
    [kept] = memory.add(["Mein Zahnarzt heißt Brandt."], user="ana").ids
    memory.add(GERMAN, user="ben")
    assert found(memory, "Arzt", user="ana") and not found(memory, "Arzt", user="ben")
    memory.forget(ids=[kept], user="ana")
    assert not found(memory, "Arzt", user="ana")


@pytest.mark.parametrize("phrase", ["use JavaScript daily", "use javascript daily", "like C++ too"])
def test_a_phrase_may_hold_a_name_from_code(memory, phrase):
    memory.add([text := "We use JavaScript daily, and like C++ too.", "We like C too."])
    assert found(memory, f'"{phrase}"') == [text]


def test_a_month_in_another_language(memory):
    bought = {"03": "Купил стол.", "05": "Купил новый диван.", "06": "Купил шкаф."}
    memory.add([{"text": text, "time": f"2025-{month}-10"} for month, text in bought.items()])
    assert found(memory, "что я купил в мае", now="2025-07-15")[0] == bought["05"]


def test_an_import_that_is_mostly_not_english_says_what_would_serve_better(memory, tmp_path):
    def chat(name, texts):
        file = Path(tmp_path, f"{name}.json")
        file.write_text(json.dumps([{"speaker": "Ana", "text": text} for text in texts]))
        return file

    mixed = [*ENGLISH * 3, *GERMAN]
    assert not memory.import_file(chat("mixed", mixed), user="ben").warnings
    with pytest.warns(MemR3Warning, match="not English.*--embeddings multilingual --db"):
        assert len(memory.import_file(german := chat("german", GERMAN)).warnings) == 1
    assert not memory.import_file(german).warnings  # nothing was added
    with Memory(embeddings="multilingual") as other:
        assert not other.import_file(german, dry_run=True).warnings
