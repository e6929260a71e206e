"""The little that is read from words: whether an answer says yes or no, and what a number counts.

Words only settle what behaviour cannot. A result in words that are not listed here is judged by
whether it was seen before, and a number by how it moves.
"""

from collections.abc import Set
from functools import lru_cache
from itertools import repeat
from typing import Literal

from beacon_rl.progress.output import encoded
from beacon_rl.progress.patterns import lazy


class Lexicon:
    """Words to look for. One that ends in * is a stem, and one in a wide script may be anywhere."""

    def __init__(self, entries: str) -> None:
        words = entries.split()
        self.words = frozenset(words)
        self._stems = tuple(word[:-1] for word in words if word.endswith("*"))
        self._fragments = [word for word in words if word > "\u0e00"]

    def has(self, *words: str) -> bool:
        if not self.words.isdisjoint(words):
            return True
        if any(map(str.startswith, words, repeat(self._stems))):
            return True
        text = " ".join(words)
        return not text.isascii() and any(part in text for part in self._fragments)


_ERROR = Lexicon(
    "error err fatal traceback exception fail* panic tool_use_error fehl* erreur échec échou* erro "
    "errore fallo falló falh* fallit* fout mislukt błąd hata chyba fel virhe ошибк* сбой помилка "
    "gagal lỗi خطأ 错误 錯誤 失败 失敗 エラー 오류 실패"
)
_NO = Lexicon(
    "not no none null nothing never cannot cant couldnt didnt doesnt dont isnt wasnt wont unable "
    "denied refused rejected invalid unknown missing forbidden unauthori* unavailable unreachable "
    "unchanged identical skipp* noop absent timeout timed exceed* expired locked illegal malformed "
    "unsupported unrecogni* too insufficient prohibi* disallowed restricted read-only exhausted "
    "incorrect wrong blocked busy declined already ambiguous must required abort* still "
    "nicht* kein* verweiger* abgelehnt ungültig* unbekannt* gesperrt bereits pas aucun* rien "
    "introuvable refus* impossib* interdit* bloqu* inconnu* déjà ningún ningun* nada sin denegad* "
    "rechazad* inválid* desconocid* não nenhum* negad* non nessun* negato niet geen nie brak yok "
    "bulunamad* reddedildi не нет ничего отказ* запрещ* недоступ* tidak không لا لم नहीं "
    "拒 无 無 未 没 不 ません なし ない 없 거부 않 못 ไม่"
)
_YES = Lexicon(
    "ok okay done succe* complete completed passed passing clean valid created updated saved "
    "written wrote applied edited erfolgreich fertig bestanden succès réussi* éxito correct* "
    "sucesso успешно готово 成功 完成 完了 通过 완료 성공"
)
_VERDICTS = Lexicon(" ".join(_ERROR.words | _NO.words | _YES.words))

_TIME = Lexicon(
    "s ms us ns m h d sec secs second* sekund* segund* millis* min mins minut* hour* time* elapsed "
    "uptime idle* wait* age ago eta took duration* latency dauer* "
    "zeit laufzeit tiempo temps durée сек* мс "
    "мин* врем* 秒 分 時 时 초 분"
)
_NAME = Lexicon(
    "id pid tid port seq* line column col char position offset rev revision version token* "
    "cost* usd budget credit* quota context cpu mem memory 토큰 トークン 令牌"
)
_ATTEMPTS = Lexicon(
    "step steps attempt* try tries retr* turn* round* iter* poll* check checks call* request* "
    "message* msg frame* tick* cycle* heartbeat* schritt* versuch* runde* nachricht* "
    "étape* "
    "tentativ* essai* paso* passo* intento* mensa* шаг* попыт* сообщ* 步 次 轮 消息 "
    "ステップ 回 試行 단계 시도"
)
_WORK = Lexicon(
    "% percent* progress* done complete* processed processing finished pending remaining left rows "
    "records files items tests errors failed failing failures passed epoch* batch* loss "
    "score accuracy "
    "download* upload* copied migrat* indexed import* verarbeit* zeile* datei* fortschritt traité* "
    "ligne* fichier* procesad* processad* filas archivo* обработ* строк* 处理 処理 件 进度 "
    "完成 完了 처리"
)

_WORD = lazy(r"[\w%]++(?:[./-]\w++)*+")
_PART = lazy(r"%|[^\W\d_]++")
_CLAUSE = lazy(r"[.!](?:\s|$)|[;(\n—。]|, | - ")
_ALL_CLEAR = lazy(
    r"\b(?:no|0|zero|without|keine|aucune?|sin) (?:\w{1,20} )?"
    r"(?:err|fail|issue|probl|warning|output|text|content|fehler|need)\w*+"
    r"|\b(?:err|fail)\w{0,4} ?[:=] ?(?:0|none|null|false)\b|not produce any output"
)
_FOUND_NOTHING = lazy(
    r"(?<![\d.])0 (?:result|match|hit|row|replacement|occurrence|change)\w*+|: false\b"
)
_BAD_STATUS = lazy(
    r"(?:(?:http\S{0,4}|status(?:_?code)?:?) [45]\d\d\b|[45]\d\d:? [a-z]++ ?[a-z]*+$)"
)


def opens_with_error(text: str) -> bool:
    """Whether a lower-case result announces an error in its first word."""
    first = _WORD().search(text, 0, 40)
    if first is None or "." in first[0] or "/" in first[0]:  # a file's name
        return False
    if _ERROR.has(first[0][:16]) or first[0].endswith(("error", "exception")):
        return not _ALL_CLEAR().match(text, first.start())
    return first[0].startswith(("http", "status", "4", "5")) and _is_bad_status(text)


def tone(text: str, own: Set[bytes] = frozenset()) -> int:
    """1 if a lower-case answer says yes, -1 if it says no, and 0 if that cannot be told.

    The verdict comes first, so a remark after it changes nothing. The call's `own` words are an
    echo, and say nothing.
    """
    text = text.replace("'", "")
    if not (_VERDICTS.has(*_WORD().findall(text)) or "0 " in text or "false" in text):
        return 0  # the usual case, first for speed
    text = _FOUND_NOTHING().sub(" none", _ALL_CLEAR().sub("ok", text))
    for clause in [part for part in _CLAUSE().split(text) if part.strip()][:2]:
        words = [w for w in _WORD().findall(clause) if "." not in w and encoded(w) not in own]
        if _NO.has(*words) or _ERROR.has(*words):
            return -1
        if _YES.has(*words):
            return 1
    return 0


@lru_cache(maxsize=1024)
def kind_of_number(before: str, after: str) -> Literal["time", "name", "attempts", "work"] | None:
    """What the words on each side of a number say that it counts. The nearest ones decide."""
    label, unit = _PART().findall(before), _PART().findall(after)
    for words in (unit + label[-1:], label[:-1]):
        if _TIME.has(*words):
            return "time"
        if _NAME.has(*words, *label):
            return "name"
        if _ATTEMPTS.has(*words, *label):
            return "attempts"
        if _WORK.has(*words):
            return "work"
    return None


def _is_bad_status(text: str) -> bool:
    line = text[:60].partition("\n")[0]
    return bool(_BAD_STATUS().match(line)) and (not line[0].isdigit() or tone(line) < 0)
