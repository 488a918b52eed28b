"""Tells what a person typed from what WhatsApp wrote in their name."""

import re

from memr3.importers import reasons

MARKS = "\u200e\u200f\ufeff\u202a\u202b\u202c"
_NO_MARKS = str.maketrans("", "", MARKS + "\u2068\u2069")

_NOTICES = """
this message was deleted|you deleted this message|this message was deleted by (an )?admin.*
|waiting for this message(\\. .*)?|(missed |silenced )(group )?(voice|video) call
|messages (and calls|to this (chat|group)).* end-to-end encrypt.*|null
|se eliminó este mensaje|eliminaste este mensaje|este mensaje fue eliminado
|llamada( de voz)? perdida|videollamada perdida
|mensagem apagada|es[st]a mensagem foi (apagada|eliminada)( pelo remetente)?
|(você )?apagou es[st]a mensagem|chamada de (voz|vídeo) (perdida|não atendida)
|diese nachricht wurde gelöscht|du hast diese nachricht gelöscht|verpasster (sprach|video)anruf
|ce message a été supprimé|vous avez supprimé ce message|appel (vocal|vidéo) manqué
|questo messaggio è stato eliminato|hai eliminato questo messaggio
|chiamata vocale persa|videochiamata persa
|dit bericht is verwijderd|(je hebt|u hebt|u heeft) dit bericht verwijderd
|gemiste (spraak|video)oproep|wachten op dit bericht
|(данное|это) сообщение удалено|сообщение удалено|вы удалили (данное|это) сообщение
|пропущенный (аудио|видео)звонок
|bu mesaj silindi|bu mesajı sildiniz|cevapsız (sesli|görüntülü) arama
|pesan ini (telah )?dihapus|anda (telah )?menghapus pesan ini|panggilan (suara|video) tak terjawab
|ta wiadomość została usunięta|usunięto tę wiadomość|wiadomość usunięta
|usunąłeś\\(\\S+\\) tę wiadomość|tato zpráva byla (smazána|odstraněna)|tuto zprávu jste \\w+/a
|(detta meddelande|det här meddelandet) (raderades|har raderats)
|du raderade (detta meddelande|det här meddelandet)|du (har )?slette(t|de) denne (besked|meldingen)
|denne (besked|meldingen) (er blevet|blev?) slettet|tämä viesti poistettiin|poistit tämän viestin
|це повідомлення було видалено|ви видалили це повідомлення
|acest mesaj a fost șters|ați șters acest mesaj
|ez az üzenet törlésre került|törölted ezt az üzenetet
|αυτό το μήνυμα διαγράφηκε|διαγράψατε αυτό το μήνυμα
|mesej ini telah dipadam|anda telah memadamkan mesej ini
|tin nhắn này đã bị x(óa|oá)|bạn đã x(óa|oá) tin nhắn này
|تم حذف هذه الرسالة|(لقد|أنت) حذَ?فت هذه الرسالة|این پیام حذف شد(ه است)?|شما این پیام را حذف کردید
|הודעה זו נמחקה|מחקת (את ההודעה הזו|הודעה זו)
|यह (मैसेज|संदेश) ((डिलीट कर|मिटा|हटा) दिया|मिटाया) गया( है| था)?
|आपने यह (मैसेज डिलीट किया|संदेश मिटाया)
|ข้อความนี้(ได้)?ถูกลบ(ไป)?(แล้ว)?|คุณ(ได้)?ลบข้อความนี้
|[此这這]?[条則]?[消信訊]息已被?[删刪]除|[你您]已?[删刪]除了?[此这這][条則个]?[消信訊]息
|このメッセージ(は削除されました|を削除しました)
|삭제[된한] 메시지입니다|이 메시지(는 삭제되었습니다|를 삭제했습니다)
"""
_PLACEHOLDERS = r"""
(image|video|audio|sticker|gif|document|contact card|video note|media) omitted
|(bild|video|audio|sticker|gif|dokument|afbeelding) (weggelassen|weggelaten)
|(imagen|imagem|video|vídeo|audio|áudio|sticker|figurinha|gif) (omitid|ocultad)[ao]
|(image|vidéo|audio) (absente|omise?|retirée?)|(immagine|video|audio|sticker) omess[ao]
|live location shared|live-standort wird geteilt|ubicación en tiempo real compartida
|localização em tempo real compartilhada
|((\S{1,20}|vị trí) ?[:：] ?)?https://maps\.(google\.com/\?q|apple\.com/\?ll)=-?[\d.]+, ?-?[\d.]+
|[^:]+: https://foursquare\.com/v/\w+
"""
_NOTICE = re.compile(f"(?:{_NOTICES.replace(chr(10), '')})[.。]?", re.I)
_PLACEHOLDER = re.compile(_PLACEHOLDERS.replace("\n", ""), re.I)
_ATTACHED = (
    "file attached|archivo adjunto|arquivo anexado|ficheiro anexado|Datei angehängt|fichier joint"
    "|file allegato|bestand bijgevoegd|файл добавлен|dosya ekli|file terlampir|文件附件|附件檔案"
    "|archivo adjuntado|załączony plik|bifogad fil|vedlagt fil|fil vedhæftet|liitetiedosto"
    "|soubor byl přiložen|fișier atașat|fájl csatolva|συνημμένο αρχείο|файл додано|tệp đính kèm"
    "|fail dilampirkan|الملف مرفق|קובץ מצורף|ไฟล์ที่แนบ|添付ファイル有り|파일 첨부됨"
)
_FILE_LINE = re.compile(
    rf"(.{{1,200}})\.\w{{1,5}} ?\((?:{_ATTACHED})\)"
    r"|([A-Z]{3}-\d{8}-WA\d+|.{1,200}(?=\.vcf))\.?\w{0,5} ?\([^()]{2,40}\)",  # in any language
    re.I,
)
_EDITED = (
    r"\bedit(?:ed|ó|ad)|diedit|bearbeitet|modifi(?:é|cato)|bewerkt|измен|düzenlendi|edyt|redig"
    "|编辑|編[輯集]|تعديل|נערכה"
)
_TAG = re.compile(
    rf"<(?:attached: [^<>]{{1,300}}|[^<>:]{{1,30}}: ?\d{{8}}-[^<>]{{1,300}}|Media omitted)>"
    rf"|<(?=[^<>=]{{0,40}}(?:{_EDITED}))(?![a-z]+>)[^<>=]{{4,60}}>\s*$|\u200e<[^<>\n]{{1,300}}>",
    re.I,
)
_BRACKETED = re.compile(r"<(?!3)[^<>]+>")  # but not a heart
_FILE_NAME = re.compile(  # "plan.pdf • 3 pages", but not "see example.com"
    r".{1,200}\.(\w{2,5} • .*|pdf|(doc|xls|ppt)x?|od[tsp]|txt|csv|rtf|html?|json|ics|epub|pages"
    r"|numbers|key|zip|rar|7z|apk|jpe?g|png|heic|mp[34]|m4a|mov|wav)",
    re.I,
)
_POLL = re.compile(r"[^\n:：]{1,20}[:：]\s*\n.", re.S)


def typed_text(text: str, flags: str, line_flagged: bool) -> tuple[str, str]:
    """The typed words, or none and the reason. `flags` are the marks that start iOS's own text."""
    text = text.strip()
    if not text:
        return "", reasons.EMPTY
    reason = reasons.MEDIA
    if flags and not text.isascii():
        if text[0] in flags and not line_flagged and "<" not in text:
            reason = reasons.NOTICE
        text = _without_flagged(text, flags, line_flagged)
    if "<" in text:
        text = _TAG.sub("", text)
    text = (text if text.isascii() else text.translate(_NO_MARKS)).strip()
    if len(text) < 200 and _NOTICE.fullmatch(text.replace("\xa0", " ")):
        return "", reasons.NOTICE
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
    """The text without its opening placeholder. Android puts a caption on the lines after it."""
    line, _, rest = text.partition("\n")
    line, rest = line.rstrip().replace("\xa0", " "), rest.strip()
    if line.endswith(")") and (file := _FILE_LINE.fullmatch(line)):
        name = file[1] or file[2]
        return "" if name in (rest, rest.rpartition(".")[0]) else rest
    if _BRACKETED.fullmatch(line):
        is_markup = rest and ("=" in line or "<" in rest or (line.isascii() and " " not in line))
        return text if is_markup else rest
    return rest if len(line) < 120 and _PLACEHOLDER.fullmatch(line) else text
