"""What a secret is. Masking, checks and export all ask here.

A text is a secret by its name (`is_secret`: a password, an API key), or by its own form (`spans`: the password in a
URL, a Bearer token, a private key). Names are read word by word, so `secretary` and `secret_name` say nothing. A name
that leaves it open, such as `tokens` or `stripe_key`, counts only for a text that looks randomly generated.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

# The patterns for names are matched against their lower-case words, joined by underscores.
_SECRET_WORDS = (
    r"(api|access|account|private|secret|service|signing|encryption|fernet|license|master|subscription)_?keys?"
    r"|[a-z]*(passw(or)?ds?|passphrase|apikeys?)|pwd|pw|(?<=_)pass$|(client|app)?secrets?|(auth|access|api)?token"
    r"|credentials?|creds|authorization|auth_header|bearer|keyfile_dict"
)
_OPEN_WORDS = r"tokens|(?<=_)keys?|auth|pass|pat|sas|dsn|webhook|cookie|(connection|conn)_str(ing)?|service_account"
#: After a secret's word, these say that the text is about the secret: `secret_name`, `token_url`.
_ABOUT = (
    r"names?|paths?|file(name)?s?|dir|address(es)?|folder|url|uri|endpoint|arn|ref|env|var(iable)?|conn|type|kind|scopes?|prefix"
    r"|suffix|field|col(umn)?|label|header|param|len(gth)?|count|size|limit|version|expir[a-z]*|ttl|timeout|at|date"
    r"|regex|pattern|policy|provider|backend|manager|store|volume|mount|region|project|table|user(name)?|method|mode"
    r"|format|prompt|message|error|status|required|enabled|sock|location|namespace|template|usage|helper|source"
)
#: Other meanings of the same words: paging, text processing, tests, Kubernetes and the keys of data.
_OTHER_MEANINGS = (
    r"(next|page|csrf|pad|eos|bos|unk|sep|cls|mask|continuation|client_request|idempotency|sync|start|end|stop)_?tokens?"
    r"|(first|second|last|single|multi|one|two|[0-9]|test|tests|qa|must|should|did|low|high|band|boarding)_pass"
    r"|(pull|k8s|kube|kubernetes|tls)_secrets?|^(is|has|use|needs?|n|num|max|min)_.*"
    r"|(cache|partition|primary|foreign|sort|hash|row|join|unique|idempotency|dedup|public|s3|bucket|object|blob|file"
    r"|source|dest|xcom|run|surrogate)_keys?"
)

_PLACEHOLDER = (
    r"(?s)|.*(\{\{|\{%|\$\{|\$\(|%\().*|.*\{[\w.\[\]'\"!:]*\}.*|\$\w+|%s|:\w+|\?|<.*>|.*\*\*\*.*|\W+"
    r"|(?i:x+|str(ing)?|text|none|null|true|false|todo|redacted|dummy|unused|change_?me|(your|insert|replace)[-_ ].*)"
)
_PATH = r"(~|\.\.?)?/[\w.@-]+(/[\w.@-]*)*|[\w./:-]+\.(json|pem|p8|p12|ya?ml|txt|csv|key|cfg|ini)"
_DATE = r"([a-z_]+__)?\d{4}-\d\d-\d\d([T ][\d:.+Z-]+)?"

#: Secrets that show by their form. Each is searched for only in a text that has one of its lower-case markers.
_FORMS = {
    ("://",): r"://[^\s:/@]*:([^\s/@]+)@",
    ("bearer ",): r"\b(?i:bearer) +(?=[\w.~+/-]*(?:\d|[a-z][A-Z]))([\w.~+/-]{8,}=*)",
    ("authorization",): r"(?i:authorization)\W{1,6}(?:Basic|Token|token) +([\w.~+/-]{8,}=*)",
    ("private key-----",): r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)*((?:[\w+/=]{8,}(?:\s|\\n)*)+)",
    ("hooks.slack.com",): r"hooks\.slack\.com/services/(T\w+/B\w+/\w{16,})",
    ("curl ",): r"\bcurl [^\n]{0,500}?(?:-u|--user) +['\"]?[^\s:'\"]+:([^\s'\"]+)",
    ("identified by", "password '"): r"(?i:identified by|password) '([^'\s]+)'(?! *[:,])",
    ("sig=",): r"[?&]sig=([\w%+/=]{20,})",
    ("akia", "asia", "aiza", "xox", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "sk_live_", "sk-", "eyj"): (
        r"\b((?:AKIA|ASIA)[0-9A-Z]{16}\b|AIza[\w-]{35}|xox[abps]-[\w-]{10,}|gh[pos]_\w{30,}|github_pat_\w{30,}"
        r"|glpat-[\w-]{20,}|sk_live_\w{16,}|sk-(?=[\w-]*[A-Z])[\w-]{32,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})"
    ),
}
_SETTING_MARKERS = ("pass", "pwd", "secret", "token", "key", "authorization", "credential")
#: `password=…`, `"api_key": "…"` and `--token …`, inside a text.
_SETTING = (
    r"(?<![\w.-])(?P<name>[\w.-]{3,80})(?:\\?['\"])?(?P<sign> ?= ?|: ?|(?<=\w) )"
    r"(?=\\?(?P<quote>['\"])(?P<quoted>[^'\"\\\n]{1,4000})\\?(?P=quote)|(?P<bare>[^\s;&'\"\\`=][^\s;&'\"\\`]{0,4000}))"
)


def is_secret_name(name: str) -> bool:
    """Whether the name alone says that it holds a secret.

    >>> [is_secret_name(name) for name in ("DB_PASS", "apiKey", "tokens", "secret_name")]
    [True, True, False, False]
    """
    return _name_says(name) == "secret"


def may_name_secret(name: str) -> bool:
    """Whether `is_secret` is true of any text with this name."""
    return _name_says(name) is not None


def is_secret(name: str, text: str) -> bool:
    """Whether the whole of a text with this name is a secret."""
    says = _name_says(name)
    if says is None or not text:
        return False
    if re.fullmatch(_PATH, text) and not (len(text) == 40 and _looks_generated(text)):  # AWS's keys may start with /.
        return False
    if re.fullmatch(_DATE, text) and "pass" not in name.lower():  # As `{{ ds }}` gives. Only a person would choose one.
        return False
    if name.lower() == "token":  # Also a word of a text.
        return (len(text) >= 6 and not re.fullmatch(r"[^\W\d_]+(['’_-][^\W\d_]+)?", text)) or _looks_generated(text)
    return says == "secret" or _looks_generated(text)


def is_placeholder(text: str, name: str = "") -> bool:
    """Whether a text in code only stands for a secret: a template, `$TOKEN`, `<password>`, or where to look one up."""
    if re.fullmatch(_PLACEHOLDER, text) or re.fullmatch(
        r"[A-Z]+(_+[A-Z][A-Z0-9]*)+|projects/.+/secrets/.+|arn:.+", text
    ):
        return True
    repeats_name = bool(name) and f"_{_words(name)}".endswith(f"_{_words(text)}")
    is_description = text.count(" ") >= 2 and _has(_SECRET_WORDS, _words(text)) is not None
    return repeats_name or is_description


def spans(text: str) -> list[tuple[int, int]]:
    """Where a text has secrets that show by their form, or by a name beside them.

    >>> spans("postgres://ada:opensesame@db")
    [(15, 25)]
    """
    lower = text.lower()
    found = []
    for markers, pattern in _FORMS.items():
        for marker in markers:
            if marker in lower:
                found += [match.span(1) for match in re.finditer(pattern, text) if not _stands_in(match[1])]
                break
    for marker in _SETTING_MARKERS:
        if marker in lower:
            found += filter(None, map(_secret_setting, re.finditer(_SETTING, text)))
            break
    return sorted(found)


def may_continue(text: str) -> bool:
    """Whether more text on the same line could complete a secret that `spans` would find."""
    lower = text[-200:].lower()
    return any(marker in lower for markers in (*_FORMS, _SETTING_MARKERS) for marker in markers)


def secrets_within(value: Any, name: str = "") -> Iterator[str]:
    """Every secret in a text, or in the lists, dicts and JSON that hold texts."""
    if isinstance(value, str):
        if is_secret(name, value):
            yield value
        yield from (value[start:end] for start, end in spans(value))
        if value.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                yield from secrets_within(json.loads(value), name)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_within(item, name_of_entry(value, key, name))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from secrets_within(item, name)
    elif type(value) is int and abs(value) >= 10_000 and is_secret(name, str(value)) and name.lower() != "token":
        yield str(value)


def name_of_entry(entries: dict[Any, Any], key: Any, name: str) -> str:
    """The name that decides about `entries[key]`, where the dict itself is called `name`."""
    if key == "value" and isinstance(label := entries.get("name", entries.get("key")), str):
        return label
    # A Google key file also holds the project's name and the like, which logs must be able to show.
    if is_secret_name(name) and "private_key" not in entries and not _describes(str(key)):
        return name
    return key if isinstance(key, str) else ""


@lru_cache(maxsize=4096)
def _name_says(name: str) -> Literal["secret", "open"] | None:
    words = _words(name[-200:])
    if _has(_OTHER_MEANINGS, words):
        return None
    if found := _has(_SECRET_WORDS, words):
        rest = words[found.end() :]
        if _has(_SECRET_WORDS, rest):
            return _name_says(rest)
        is_open = _has("ids?|hash|key", rest) or (rest and found.start() == 0 and found[0] == "token")
        return None if _has(_ABOUT, rest) else "open" if is_open else "secret"
    if found := _has(_OPEN_WORDS, words):
        return None if _has(_ABOUT, words[found.end() :]) and found[0] != "webhook" else "open"
    return None


def _describes(key: str) -> bool:
    """Whether an entry among credentials says whose or where they are."""
    return not is_secret_name(key) and _has(f"{_ABOUT}|host|port|database|schema|login|email", _words(key)) is not None


def _words(name: str) -> str:
    return "_".join(re.findall(r"[kK]8[sS]|[sS]3|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def _has(pattern: str, words: str) -> re.Match[str] | None:
    return re.search(rf"(?<![^_])(?:{pattern})(?![^_])", words)


def _looks_generated(text: str) -> bool:
    """A long run that keeps changing between letters and digits, or between cases, as no word or date does."""
    runs = re.findall(r"[A-Za-z0-9+]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", text[:4000])
    return any(len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", run)) >= max(5, len(run) / 4) for run in runs)


def _stands_in(text: str) -> bool:
    return text[0] in "${%<" or is_placeholder(text) or text.lower() in ("password", "pass", "pwd", "secret")


def _secret_setting(match: re.Match[str]) -> tuple[int, int] | None:
    name, sign = match["name"], match["sign"]
    if _name_says(name) is None or (sign == " " and not name.startswith("--")):
        return None
    part = "quoted" if match["quote"] else "bare"
    text = match[part] if match["quote"] else match[part].rstrip(",.)]}")
    if not text or text[0] in "${%<-" or is_placeholder(text, name) or not is_secret(name, text):
        return None
    if part == "bare":
        # Without quotes it may be code or prose: `password=conn.password`, `token: expired`.
        is_word = re.fullmatch(r"[A-Za-z_-]+|\d{1,4}", text)
        is_code = re.match(r"[\w.]+[(\[]|[a-z_]+(\.[a-z_]+)+$", text) or (is_word and text != match[part])
        if is_code or (is_word and sign not in ("=", " ")):
            return None
    return match.start(part), match.start(part) + len(text)
