"""What a person typed, out of what a coding agent sends in their name."""

import re

GEMINI_AFTER_SUMMARY = "Got it. Thanks for the additional context!"  # which no model wrote

_CLAUDE_INJECTED = re.compile(
    r"<(system-reminder|local-command-\w+|command-(?:name|message|contents)|bash-\w+|ide_\w+"
    r"|task-notification|user-prompt-submit-hook)>.*?</\1>|</?command-args>"
    r"|^\[Request interrupted by user[^]]*]$",
    re.S,
)
_COMMAND = re.compile("<command-name>([^<]*)<")
_EDITOR_CONTEXT = re.compile(r"\A\s*# .*?^## My request for Codex:", re.S | re.M)
_GEMINI_INJECTED = re.compile(
    r"<(session_context|hook_context|state_snapshot)>.*?</\1>"
    r"|--- Content from referenced files ---.*?(?:--- End of content ---|\Z)",
    re.S,
)


def typed_to_claude(prompt: str) -> str:
    text, command = _CLAUDE_INJECTED.sub("", prompt).strip(), _COMMAND.search(prompt)
    return f"{command[1]} {text}" if text and command else text


def typed_to_codex(prompt: str) -> str:
    return _EDITOR_CONTEXT.sub("", prompt).strip()


def typed_to_gemini(prompt: str) -> str:
    return _GEMINI_INJECTED.sub("", prompt).strip()
