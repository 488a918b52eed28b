"""The logs of coding agents, and Gemini's and DeepSeek's exports."""

import json

import pytest

from memr3.core.errors import InputError

TIME = "2026-04-07T10:00:00.000Z"


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def code(key, parent, role, content, **extra):
    fields = {"type": role, "sessionId": "s", "uuid": key, "parentUuid": parent, "timestamp": TIME}
    return {**fields, "message": {"role": role, "content": content}, **extra}


def text(words, kind="text"):
    return {"type": kind, "text": words}


COMMAND = "<command-name>/{}</command-name>\n<command-args>{}</command-args>"
CLAUDE_CODE = jsonl(
    {"type": "file-history-snapshot", "snapshot": {}},
    code(
        "a", None, "user", [text("<system-reminder>x</system-reminder>"), text("Use <b>8443</b>")]
    ),
    code("b", "a", "assistant", [{"type": "thinking", "thinking": "hm"}]),
    code("c", "b", "assistant", [text("Looking."), {"type": "tool_use", "input": {}}]),
    {"type": "progress", "data": {"messages": [{"role": "user", "content": "inner"}]}},
    code("d", "c", "user", [{"type": "tool_result", "content": "raw"}]),
    {
        **code("e", "d", "attachment", None),
        "attachment": {"type": "queued_command", "prompt": "And TLS"},
    },
    code("f", "e", "user", "undone"),
    code("g", "f", "assistant", "undone too"),
    code("h", "e", "user", COMMAND.format("review", "the port")),
    code("i", "h", "user", "The skill's text", isMeta=True),
    code("j", "i", "user", "<local-command-stdout>ok</local-command-stdout>"),
    code("k", "j", "user", COMMAND.format("clear", "")),
    code("l", "k", "user", "[Request interrupted by user]"),
    code("m", None, "user", "Summary so far", isCompactSummary=True),
    code("n", None, "user", "A subagent's task", isSidechain=True),
    code("o", "m", "assistant", [text("Port set.")]),
)


def test_claude_code_keeps_only_what_was_typed_and_replied(load):
    got = load(CLAUDE_CODE)
    assert got.said == [
        ("user", "Use <b>8443</b>"),
        ("assistant", "Looking."),
        ("user", "And TLS"),
        ("user", "/review the port"),
        ("assistant", "Port set."),
    ]
    assert (got.times[0], got.sessions) == ("2026-04-07T10:00:00+00:00", ["claude-code-s"])
    assert (got.log.formats, got.log.skipped["abandoned branch"]) == (["claude-code"], 2)


def test_a_claude_code_folder_gives_the_chat_and_not_the_tools_output(load, zipped):
    got = load(zipped({"p/s.jsonl": CLAUDE_CODE, "p/s/tool-results/t.txt": "raw"}))
    assert got.messages == load(CLAUDE_CODE).messages


def test_a_resumed_claude_code_session_repeats_no_id(load):
    line = code("0" * 36, None, "user", "Hi")
    assert load(jsonl(line)).ids == load(jsonl(line | {"sessionId": "resumed"})).ids


def codex(kind, **payload):
    return {"timestamp": TIME, "type": kind, "payload": payload}


def item(role, words):
    return codex("response_item", type="message", role=role, content=[text(words, "input_text")])


def event(role, words):
    return codex(
        "event_msg", type="user_message" if role == "user" else "agent_message", message=words
    )


def completed(role, words):
    kind = "UserMessage" if role == "user" else "AgentMessage"
    return codex("event_msg", type="item_completed", item={"type": kind, "content": [text(words)]})


@pytest.mark.parametrize("shapes", [[item], [event], [item, event], [completed, item]])
def test_codex_gives_each_turn_once_however_it_is_logged(load, shapes):
    def turn(prompt, reply):
        return [s("user", prompt) for s in shapes] + [s("assistant", reply) for s in shapes]

    got = load(
        jsonl(
            codex("session_meta", id="s"),
            item("developer", "rules"),
            item("user", "# AGENTS.md instructions for /p\n<INSTRUCTIONS>x</INSTRUCTIONS>"),
            item("user", "<environment_context>\n<cwd>/p</cwd>\n</environment_context>"),
            *turn("# Context from my IDE setup:\nx\n## My request for Codex:\nGo", "Done"),
            codex("response_item", type="function_call_output", output="raw"),
            *turn("undone", "undone"),
            codex("event_msg", type="thread_rolled_back", num_turns=1),
            *turn("Go", "Done"),
        )
    )
    assert got.said == [("user", "Go"), ("assistant", "Done")] * 2
    assert (len(set(got.ids)), got.sessions) == (4, ["codex-s"])


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ("Process exited with code 0\nOutput:\nA file's text", "succeeded."),
        ("Process exited with code 2\nOutput:\nNo rule", "failed with exit code 2.\nNo rule"),
        (
            json.dumps({"output": "No", "metadata": {"exit_code": 1}}),
            "failed with exit code 1.\nNo",
        ),
        ("exec command rejected by user", "returned."),
    ],
)
def test_a_codex_command_succeeded_only_if_its_log_says_so(load, output, outcome):
    call = {"call_id": "c", "name": "shell", "arguments": '{"command": ["bash", "-lc", "make"]}'}
    got = load(
        jsonl(
            codex("session_meta", id="s", cwd="/p", git={"branch": "main"}),
            codex("response_item", type="function_call", **call),
            codex("response_item", type="function_call_output", call_id="c", output=output),
        )
    )
    assert got.said == [("tool", f"Ran `make`: {outcome}")]
    assert got.messages[0].metadata == {"project": "/p", "branch": "main"}


def test_codexs_first_layout_leaves_out_injected_context(load):
    turns = [item("user", "<environment_context>x</environment_context>"), item("user", "Go")]
    got = load(jsonl({"id": "s"}, {"record_type": "state"}, *(t["payload"] for t in turns)))
    assert (got.said, got.log.skipped["system prompt"]) == ([("user", "Go")], 1)


def test_gemini_cli_reads_alike_as_one_object_and_as_a_log_of_changes(load):
    def turn(key, kind, content, **extra):
        return {"id": key, "timestamp": TIME, "type": kind, "content": content, **extra}

    head = {"sessionId": "s", "projectHash": "h"}
    turns = [
        turn("0", "user", [{"text": "<session_context>x</session_context>"}]),
        turn("1", "user", [{"text": "a.py's text"}], displayContent=[{"text": "See @a.py"}]),
        turn("2", "info", "Update available"),
        turn("3", "gemini", "", toolCalls=[{}]),
        turn("4", "gemini", "Fine.", thoughts=[{"description": "hm"}]),
    ]
    whole = load(head | {"messages": turns})
    assert whole.said == [("user", "See @a.py"), ("assistant", "Fine.")]
    changes = [turn("4", "gemini", "Fi"), turns[4], turn("5", "user", "no"), {"$rewindTo": "5"}]
    logged = jsonl(head, {"$set": {"messages": turns[:1]}}, *turns[1:4], *changes)
    assert load(logged).messages == whole.messages


def activity(title, minute, html=None, **extra):
    fields = {"header": "Gemini Apps", "title": title, "time": f"2026-03-02T09:{minute}:00Z"}
    return fields | ({"safeHtmlItem": [{"html": html}]} if html else {}) | extra


def test_gemini_takeout_is_put_in_order_as_plain_text(load):
    html = '<p>A &lt;b&gt; <a href="https://example.org">tip</a></p>\n<ul><li>x</li></ul>'
    html += "<table><tr><td>1</td><td>2</td></tr></table>"
    got = load(
        [
            activity("送信したメッセージ: 三", 14),
            activity(
                "送信したメッセージ: 二", 13, "<p>はい</p>", titleUrl="gemini.google.com/app/a1"
            ),
            activity("Gave feedback: Good", 12),
            activity("Prompted\xa0Note: figs?", 11, html),
        ]
    )
    reply = "A <b> tip (https://example.org)\n- x\n1 | 2"
    assert got.texts == ["Note: figs?", reply, "二", "はい", "三"]
    assert (got.sessions, got.log.skipped) == (["gemini-2026-03-02", "gemini-a1"], {"notice": 1})
    with pytest.raises(InputError, match="no known chat format"):
        load([activity("Searched for Gemini", 11, header="Search")])


def test_a_gemini_workspace_conversation(load):
    turns = [
        {"user_turn": {"prompt": "Figs?", "turn_last_modified": TIME}},
        {"system_turn": {"text": [{"data": "Prune."}], "turn_last_modified": TIME}},
    ]
    got = load({"title": "T", "conversation_turns": turns}, "conversation_1.txt")
    assert got.said == [("user", "Figs?"), ("assistant", "Prune.")]


def test_deepseek_follows_the_newest_branch_without_its_reasoning(load):
    def node(parent, second, **fragments):
        listed = [{"type": kind, "content": words} for kind, words in fragments.items()]
        time = f"2026-06-01T10:00:0{second}+08:00"
        return {"parent": parent, "message": {"inserted_at": time, "fragments": listed}}

    mapping = {
        "root": {"message": None},
        "1": node("root", 0, REQUEST="Name it"),
        "3": node("1", 2, THINK="hm", RESPONSE="Petrel[citation:1]"),
        "2": node("1", 1, RESPONSE="Gull"),
    }
    got = load([{"id": "d", "mapping": mapping}])
    assert got.said == [("user", "Name it"), ("assistant", "Petrel")]
    assert (got.times[0], got.log.formats) == ("2026-06-01T10:00:00+08:00", ["deepseek"])
