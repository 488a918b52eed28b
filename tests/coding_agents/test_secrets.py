"""Masks. Every key here is made up, and joined from parts so that no scanner takes it for one."""

import pytest
from langchain_core.messages import ToolMessage

from memr3.text.credentials import MASK, masked

BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
KEY = "ghp_" + "a1B2" * 9


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("use {} now", KEY),
        ("密钥是{}。", KEY),
        ("use {} now", "sk-ant-api03-" + "a1B2" * 23),
        ("use {} now", "sk-proj-" + "a1B2" * 12),
        ("use {} now", "sk_live_" + "a1B2" * 6),
        ("use {} now", "AKIA" + "A1B2" * 4),
        ("use {} now", "AIza" + "a1B2c" * 7),
        ("use {} now", "xoxb-" + "1234567890-" * 2 + "a1B2" * 6),
        ("use {} now", "hf_" + "aB" * 17),
        ("use {} now", "gsk_" + "a1B2" * 13),
        ("use {} now", "sk-or-v1-" + "a1b2" * 16),
        ("use {} now", "GOCSPX-" + "a1B-" * 7),
        ("use {} now", "hvs." + "a1B2" * 24),
        ("https://example.org/bot{}/getMe", "1234567890:AA" + "a1B" * 11),
        ("SHOP_TOKEN={} make", "aB" * 17),
        ("deploy --token {} --prod", "a1B2" * 6),
        ("curl -s -u admin:{} https://example.org", "hunter2"),
        ("git clone https://{}@example.org/shop.git", "a1b2" * 10),
        ("postgres://app:{}@db/shop", "p@ss:w0rd"),
        ("jdbc:postgresql://db/shop?user=app&password={}&ssl=true", "hunter2"),
        ("AccountName=shop;AccountKey={};Port=1", "a1B/" * 21 + "=="),
        ("use {} now", "npm_" + "a1B2" * 9),
        ("use {} now", "glpat-" + "a1B2" * 5),
        ("key:\n{}\nthanks", f"{BEGIN}\n{BODY}\n{END}"),
        ("a cut key: {}", f"{BEGIN}\n{BODY}\n{BODY[:30]}"),
        ("postgres://app:{}@db.example.org/shop", "hunter2"),
        ("redis://:{}@cache:6379", "hunter2"),
        ("curl -H 'Authorization: Bearer {}' x", "a1B2" * 8),
        ("export AWS_SECRET_ACCESS_KEY={} && make", "a1B2/" * 8),
        ('{{"api_key": "{}"}}', "a1B2" * 8),
    ],
)
def test_a_secret_is_masked_and_the_rest_stays(text, secret):
    assert masked(text.format(secret)) == text.format(MASK) == masked(text.format(MASK))


@pytest.mark.parametrize(
    "text",
    [
        "Remember the wifi password: sunflower42",
        "my wifi password is Tr0ub4dor-correct-horse",
        "wifi password=k8Jd92mQx7Lp04Zt5R",
        "token = next(tokens)",
        "export API_KEY=$SHOP_KEY",
        '{"url":"http://localhost:3000","email":"ana@example.org"}',
        "http://localhost:3000?email=ana@example.org",
        "docker run -u 1000:1000 shop --key certificates-2026-production",
        "hf_hub_download gave msg_" + "a1b2" * 12,
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 at https://example.org:8443/a@b",
    ],
)
def test_other_text_stays(text):
    assert masked(text) == text


def test_a_tools_call_and_result_are_masked_and_counted(desk):
    call = {"id": "c", "function": {"name": "log_in", "arguments": f'{{"key": "{KEY}"}}'}}
    turns = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": f"Your key is {KEY}"},
        {"type": "function_call_output", "call_id": "c", "output": f"Again: {KEY}"},
        ToolMessage([{"type": "text", "text": f"In a block: {KEY}"}], tool_call_id="c"),
    ]
    with desk.open() as memory:
        assert memory.add(turns).secrets == 4
        assert KEY not in str(memory.messages())


def test_the_import_command_counts_them(desk, run):
    (session := desk.session()).write("user", f"Try {KEY} or https://ana:hunter2@example.org")
    assert "2 secrets were masked" in "".join(run("import", session.log)[1:])


def test_mask_erases_those_that_a_store_holds(desk, run, location):
    desk.db = location
    with desk.open() as memory:
        memory.add([f"My key is {KEY}", "The wifi password is sunflower."], user="ana")
        memory.add({"text": "Logged in.", "metadata": {"key": KEY}}, user="ben")
    assert run("mask", "--dry-run")[1] == "Would mask 2 secrets.\n"
    assert KEY in desk.stored(user="ana")[0].text
    assert (run("mask")[1], run("mask")[1]) == ("Masked 2 secrets.\n", "Masked 0 secrets.\n")
    texts = [one.text for one in desk.stored(user="ana")]
    assert texts == [f"My key is {MASK}", "The wifi password is sunflower."]
    files = [file for file in desk.home.glob("store.db*") if file.is_file()]
    assert not any(b"a1b2a1b2" in file.read_bytes().lower() for file in files)
