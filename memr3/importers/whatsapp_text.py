"""Tells what a person typed from what WhatsApp wrote in their name."""

import re

from memr3.importers.reading import EMPTY, MEDIA, NOTICE

MARKS = "\u200e\u200f\ufeff\u202a\u202b\u202c"
_NO_MARKS = str.maketrans("", "", MARKS + "\u2068\u2069")

_NOTICES = """
this message was deleted|you deleted this message|this message was deleted by (an )?admin.*
|waiting for this message(\\. .*)?|(missed |silenced )(group )?(voice|video) call
|messages (and calls|to this (chat|group)).* end-to-end encrypt.*|null
|se eliminó este mensaje|eliminaste este mensaje|este mensaje fue eliminado
|llamada( de voz)? perdida|videollamada perdida
|mensagem apagada|es[st]a mensagem foi (apagada|eliminada)|(você )?apagou es[st]a mensagem
|chamada de (voz|vídeo) (perdida|não atendida)
|diese nachricht wurde gelöscht|du hast diese nachricht gelöscht|verpasster (sprach|video)anruf
|ce message a été supprimé|vous avez supprimé ce message|appel (vocal|vidéo) manqué
|questo messaggio è stato eliminato|hai eliminato questo messaggio
|chiamata vocale persa|videochiamata persa
|dit bericht is verwijderd|(je hebt|u hebt|u heeft) dit bericht verwijderd
|gemiste (spraak|video)oproep
|(данное|это) сообщение удалено|сообщение удалено|вы удалили (данное|это) сообщение
|пропущенный (аудио|видео)звонок
|bu mesaj silindi|bu mesajı sildiniz|cevapsız (sesli|görüntülü) arama
|pesan ini (telah )?dihapus|anda (telah )?menghapus pesan ini|panggilan (suara|video) tak terjawab
|ta wiadomość została usunięta|usunięto tę wiadomość|wiadomość usunięta
|detta meddelande (raderades|har raderats)|du raderade detta meddelande
|تم حذف هذه الرسالة|لقد حذفت هذه الرسالة|הודעה זו נמחקה|מחקת את ההודעה הזו
|यह (मैसेज|संदेश) (डिलीट कर|मिटा|हटा) दिया गया( है| था)?|ข้อความนี้ถูกลบ(ไป)?แล้ว
|[此这這][条則]?[消信訊]息已[删刪]除|[你您]已?[删刪]除了?[此这這][条則]?[消信訊]息
|このメッセージは削除されました|삭제된 메시지입니다
"""
_PLACEHOLDERS = r"""
(image|video|audio|sticker|gif|document|contact card|video note|media) omitted
|(bild|video|audio|sticker|gif|dokument|afbeelding) (weggelassen|weggelaten)
|(imagen|imagem|video|vídeo|audio|áudio|sticker|figurinha|gif) (omitid|ocultad)[ao]
|(image|vidéo|audio) (absente|omise?|retirée?)|(immagine|video|audio|sticker) omess[ao]
|live location shared|live-standort wird geteilt|ubicación en tiempo real compartida
|localização em tempo real compartilhada
|(\w[\w ]{0,24} ?[:：] ?)?https://(maps\.google\.com/\?q=|maps\.apple\.com/\?ll=)-?[\d.]+, ?-?[\d.]+
"""
_NOTICE = re.compile(f"(?:{_NOTICES.replace(chr(10), '')})[.。]?", re.I)
_PLACEHOLDER = re.compile(_PLACEHOLDERS.replace("\n", ""), re.I)
_ATTACHED = (
    "file attached|archivo adjunto|arquivo anexado|ficheiro anexado|Datei angehängt|fichier joint"
    "|file allegato|bestand bijgevoegd|файл добавлен|dosya ekli|file terlampir|文件附件|附件檔案"
)
_FILE_LINE = re.compile(
    rf"(.{{1,200}})\.\w{{1,5}} ?\((?:{_ATTACHED})\)"
    r"|([A-Z]{3}-\d{8}-WA\d+)\.?\w{0,5} ?\([^()]{2,40}\)"
    r"|(\S{1,200})\.(?:jpe?g|png|webp|opus|mp[34]|pdf|vcf) \([^()]{2,40}\)",
    re.I,
)
_EDITED = "edit|bearbeitet|modifi|bewerkt|измен|düzenlendi|edyt|redig|编辑|編[輯集]|تعديل|נערכה"
_TAG = re.compile(
    rf"<(?:attached: [^<>]{{1,300}}|[^<>:]{{1,30}}: ?\d{{8}}-[^<>]{{1,300}}|Media omitted)>"
    rf"|<(?=[^<>=]{{0,40}}(?:{_EDITED}))(?![a-z]+>)[^<>=]{{4,60}}>\s*$|\u200e<[^<>\n]{{1,300}}>",
    re.I,
)
_BRACKETED = re.compile(r"<[^<>]+>")
_FILE_NAME = re.compile(r".{1,200}\.[a-z0-9]{2,5}( • .*)?", re.I)  # "plan.pdf • 3 pages"
_POLL = re.compile(r"[^\n:：]{1,20}[:：]\s*\n.", re.S)


def typed_text(text: str, flags: str, line_flagged: bool) -> tuple[str, str]:
    """The typed words, or none and the reason. `flags` are the marks that start iOS's own text."""
    text = text.strip()
    if not text:
        return "", EMPTY
    reason = MEDIA
    if flags and not text.isascii():
        if text[0] in flags and not line_flagged and "<" not in text:
            reason = NOTICE
        text = _without_flagged(text, flags, line_flagged)
    if "<" in text:
        text = _TAG.sub("", text)
    text = (text if text.isascii() else text.translate(_NO_MARKS)).strip()
    if len(text) < 200 and _NOTICE.fullmatch(text.replace("\xa0", " ")):
        return "", NOTICE
    return _without_placeholder(text), reason


def _without_flagged(text: str, flags: str, line_flagged: bool) -> str:
    if text[0] in flags:
        if _POLL.match(text) or text[1:2] == "@":
            return text
        # A caption may follow a placeholder. A notice is dropped whole.
        return text.partition("\n")[2] if line_flagged or text[1:2] == "<" else ""
    if line_flagged and (cut := max(map(text.rfind, flags))) > 0:
        caption, rest = text[:cut].strip(), text[cut:].partition("\n")[2]
        if "://" not in caption and _FILE_NAME.fullmatch(caption):
            caption = ""
        return f"{caption}\n{rest}"
    return text


def _without_placeholder(text: str) -> str:
    """Android puts a caption on the lines after the placeholder."""
    line, _, rest = text.partition("\n")
    line, rest = line.rstrip().replace("\xa0", " "), rest.strip()
    if line.endswith(")") and (file := _FILE_LINE.fullmatch(line)):
        name = file[1] or file[2] or file[3]
        return "" if name in (rest, rest.rpartition(".")[0]) else rest
    if _BRACKETED.fullmatch(line):
        is_markup = rest and ("=" in line or "<" in rest or (line.isascii() and " " not in line))
        return text if is_markup else rest
    return rest if len(line) < 120 and _PLACEHOLDER.fullmatch(line) else text
