"""The little that is read from words: whether an answer says yes or no, and what a number counts.

Words only settle what behaviour cannot. A result in words that are not listed here is judged by
whether it was seen before, and a number by how it moves.
"""

from functools import lru_cache
from typing import Literal

from beacon_rl.progress.output import encoded
from beacon_rl.progress.patterns import lazy

Kind = Literal["work", "attempts", "time", "name", "amount", "plain"]
"""What a number is. An `amount` has a total or a unit, and a `name` identifies or locates."""


class Lexicon:
    """Words to look for. One that ends in * is a stem, and *x or a wide script may be anywhere."""

    def __init__(self, entries: str) -> None:
        self.entries, words = entries, frozenset(entries.split())
        stems = tuple(word[:-1] for word in words if word.endswith("*"))
        parts = [word[1:] for word in words if word[0] == "*"]
        wide = [word for word in words if word > "\u0e00"]

        @lru_cache(maxsize=4096)
        def holds(word: str) -> bool:
            found = any(map(word.__contains__, parts if word.isascii() else wide))
            return found or word in words or word.startswith(stems)

        self._holds = holds

    def has(self, *words: str) -> bool:
        return any(map(self._holds, words))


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
    "unexpected unterminated incomplete mismatch* bad killed crash* "
    "nicht* kein* verweiger* abgelehnt ungültig* unbekannt* gesperrt bereits pas aucun* rien "
    "introuvable refus* impossib* interdit* bloqu* inconnu* déjà ningún ningun* nada sin denegad* "
    "rechazad* inválid* desconocid* não nenhum* negad* non nessun* negato niet geen nie brak yok "
    "bulunamad* reddedildi не нет ничего отказ* запрещ* недоступ* tidak không لا لم नहीं "
    "拒 无 無 未 没 不 ません なし ない 없 거부 않 못 ไม่"
)
_YES = Lexicon(
    "ok okay done succe* complete completed passed passing clean valid created updated saved "
    "written wrote applied edited deleted removed moved added sent built compiled finished "
    "erfolgreich fertig bestanden succès réussi* éxito correct* "
    "sucesso успешно готово 成功 完成 完了 通过 완료 성공"
)
_VERDICTS = Lexicon(f"{_ERROR.entries} {_NO.entries} {_YES.entries} 0 false up-to-date date")

_KINDS: dict[Kind, Lexicon] = {
    "time": Lexicon(
        "s ms us ns m h d sec secs *second sekund* segund* millis* min mins minut* hour* time* "
        "elapsed* uptime idle* wait* age ago eta took duration* latency dauer* zeit laufzeit "
        "tiempo temps durée сек* мс мин* врем* 秒 分 時 时 초 분"
    ),
    "name": Lexicon(
        "id pid tid port seq* line column col char position offset cursor rev revision version "
        "*token cost* usd budget credit* quota context cpu mem memory battery 토큰 トークン 令牌"
    ),
    "attempts": Lexicon(
        "step *steps *attempt try tries tried retr* restart* turn* round* iter* poll* check checks "
        "call* action* move moves request* message* msg frame* screenshot* snapshot* "
        "tick* cycle* heartbeat* schritt* "
        "versuch* runde* nachricht* étape* tentativ* essai* paso* passo* intento* mensa* шаг* "
        "попыт* сообщ* 步 次 轮 消息 ステップ 回 試行 단계 시도"
    ),
    "work": Lexicon(
        "% percent* progress* done complete* processed processing finished pending remaining left "
        "rows records files items tests errors failed failing failures passed epoch* batch* loss "
        "score accuracy written checkpoint* "
        "download* upload* copied migrat* indexed import* verarbeit* zeile* datei* "
        "fortschritt traité* ligne* fichier* procesad* processad* filas archivo* обработ* строк* "
        "处理 処理 件 进度 完成 完了 처리"
    ),
}

_WORD = lazy(r"[\w%]++(?:[./-]\w++)*+")
_PART = lazy(r"%|[^\W\d_]++")
_BEFORE = lazy(r"\W*+[^\W\d]*+(?:[ .-][^\W\d]++)?")  # matched backwards
_AFTER = lazy(r"\.? ?(?:%(?: of (?:the )?\w++)?|[^\W\d]{1,16}+(?![\"']?[:=]))?")
_OUT_OF = lazy(r"(?: ?/ ?| [^\W\d]{1,3}+(?: of)? )\0")
_CLAUSE = lazy(r"[.!](?:\s|$)|[;(\n—。]|, | - ")
_ALL_CLEAR = lazy(
    r"\b(?:no|0|zero|without|keine|aucune?|sin) (?:\w{1,20} )?"
    r"(?:err|fail|issue|probl|warning|output|text|content|fehler|need|vuln|leak|viol|threat)\w*+"
    r"|\b(?:err|fail)\w{0,4} ?[:=] ?(?:0|none|null|false)\b"
    r"|not produce any output|(?:already )?up.to.date|files? left unchanged"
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
    line = text[:60].partition("\n")[0]
    return bool(_BAD_STATUS().match(line)) and (not line[0].isdigit() or tone(line) < 0)


@lru_cache(maxsize=256)
def tone(text: str, own: frozenset[bytes] = frozenset()) -> int:
    """1 if a lower-case answer says yes, -1 if it says no, and 0 if that cannot be told.

    The verdict comes first, so a remark after it changes nothing. The call's `own` words are an
    echo, and say nothing.
    """
    text = text.replace("'", "")
    if not _VERDICTS.has(*_WORD().findall(text)):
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
def kind_of_number(before: str, after: str) -> tuple[bytes, Kind]:
    """A label for a number, and what the nearest words say that it is. NUL marks the next one."""
    label = _PART().findall(_BEFORE().findall(before[::-1])[0][::-1])
    out_of = _OUT_OF().match(after)
    unit = _PART().findall(_AFTER().findall(after[out_of.end() if out_of else 0 :])[0])
    name = encoded(" ".join(label))
    for words in (unit + label[-1:], label[:-1]):
        for kind, lexicon in _KINDS.items():
            if lexicon.has(*words, *(label if kind in ("name", "attempts") else ())):
                return name, kind
    counted = [word for word in unit if word.endswith("s") or not before]
    done = [word for word in unit + label[-1:] if word.endswith("ed")]
    return name, "amount" if out_of or counted or done else "plain"


def counts_attempts(mention: str) -> bool:
    """Whether a word and a number, such as "attempt 5", only count the agent's own calls."""
    return " " in mention and kind_of_number(mention.partition(" ")[0], "")[1] == "attempts"
