"""An invented data set for evaluation tests, and a chat server's replies for a judged run."""

import json

from tests.support.chat_server import quote_a_snippet

# category, message, question, answer
FACTS = [
    ("home", "I moved to Porto for the ocean.", "Where has {} moved?", "Porto"),
    ("home", "My landlord is called Duarte.", "Who is the landlord of {}?", "Duarte"),
    ("pets", "We adopted a beagle from the shelter.", "What has {} adopted?", "a beagle"),
    ("pets", "The parrot whistles tangos.", "What does the parrot of {} whistle?", "tangos"),
]
USERS = ("Ana", "Ben", "Cleo")


def chat_lines():
    for user in USERS:
        for n, (category, text, question, answer) in enumerate(FACTS):
            said = {"user": user, "session": f"s{n}", "time": f"2024-03-0{n + 1}T10:00"}
            yield {**said, "id": f"m{n}", "speaker": user, "text": text}
            yield {**said, "id": f"r{n}", "speaker": "Max", "text": f"Good to hear, number {n}."}
            asked = {"user": user, "id": f"q{n}", "question": question.format(user)}
            yield {**asked, "evidence": [f"m{n}"], "answer": answer, "category": category}
        yield {"user": user, "id": "none", "question": "Which yacht sank?", "unanswerable": True}


def write_chat(path, lines=None):
    path.write_text("\n".join(map(json.dumps, chat_lines() if lines is None else lines)))
    return path


def is_judging(request):
    return request["messages"][0]["content"].startswith("Grade an answer")


def is_strict(request):
    return is_judging(request) and "Be generous" not in request["messages"][0]["content"]


def answer_and_judge(request):
    """Answers by quoting. The lenient judge passes all, and the strict one only Porto."""
    case = request["messages"][-1]["content"]
    if not is_judging(request):
        return quote_a_snippet(request)
    passes = not is_strict(request) or 'Gold answer: "Porto"' in case
    return {"reason": "Scripted.", "label": "CORRECT" if passes else "WRONG"}
