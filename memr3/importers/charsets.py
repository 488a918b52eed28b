"""Guesses the encoding of text that is not UTF-8.

charset-normalizer needs a few sentences, and takes a short Chinese chat for Korean. So the cases
with a plain sign are settled first.
"""

import re

_SAMPLE_BYTES = 1 << 16
# The bytes of each encoding's everyday characters and punctuation.
_EVERYDAY = {
    "cp949": re.compile(rb"[\xa1-\xa4\xb0-\xc8][\xa1-\xfe]"),
    "euc_jp": re.compile(rb"[\xa1-\xa5\xb0-\xcf][\xa1-\xfe]"),
    "gb18030": re.compile(rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]|.[0-9].[0-9]", re.S),
    "cp950": re.compile(rb"[\xa1-\xc6].", re.S),
    "cp932": re.compile(rb"[\x81-\x83\x88-\x98].", re.S),
}
# These two use the same bytes as Chinese, so they must show their commonest letters as well.
_TELLTALES = {
    "cp949": re.compile("[이다는의에하고가을를지서한은기로요어나도사리아니세네안내습해게까그]"),
    "euc_jp": re.compile("[ぁ-ん]"),
}
_STRAY = re.compile(r"(?<=[A-Za-z])[^\0-\x7f](?![^\0-\x7f])|(?<![^\0-\x7f])[^\0-\x7f](?=[A-Za-z])")
_LATIN = ["cp1252", "cp1250", "cp1254", "mac_roman"]
_OTHERS = ["gb18030", "cp932", "cp950", "cp949", "euc_jp", "cp1251", "koi8_r", "cp1253"]
_OTHERS += ["cp1255", "cp1256", "cp874"]
_WESTERN = set(" ¡£§©«®°±²´µ·»½¿×÷€‘’‚“”„–—…•™\xa0ßàáâãäåæçèéêëìíîïñòóôõöøùúûüœ")


def guess(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    lines = b"\n".join(line for line in sample.splitlines() if not line.isascii())
    if len(lines) > _SAMPLE_BYTES:  # drop the ends, which may be cut inside a character
        lines = b"\n".join(lines[:_SAMPLE_BYTES].split(b"\n")[1:-1]) or lines[:_SAMPLE_BYTES]
    for encoding in _EVERYDAY:
        if _reads_well(lines.decode(encoding, "replace"), encoding):
            return encoding
    runs = re.findall(rb"[\x80-\xff]+", lines)
    is_latin = sum(map(len, runs)) <= 2 * len(runs)  # accents stand among ASCII letters
    letters = b"".join(runs).decode("cp1252", "replace").lower()
    if is_latin and sum(letter in _WESTERN for letter in letters) > 0.9 * len(letters):
        return "cp1252"
    candidates = _LATIN if is_latin else _OTHERS
    best = from_bytes(lines, cp_isolation=candidates, preemptive_behaviour=False).best()
    return best.encoding if best else candidates[0]


def _reads_well(text: str, encoding: str) -> bool:
    wide = [character for character in text if not character.isascii()]
    if text.count("\ufffd") > len(wide) / 100:
        return False
    if encoding in _TELLTALES and len(_TELLTALES[encoding].findall(text)) <= len(wide) / 5:
        return False
    everyday = sum(bool(_EVERYDAY[encoding].fullmatch(c.encode(encoding, "ignore"))) for c in wide)
    return everyday - len(_STRAY.findall(text)) > 0.8 * len(wide)
