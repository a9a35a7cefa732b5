"""What names and placeholders say about a value."""

# ruff: noqa: E501 (a pattern is easier to read on one line)

import re
from collections.abc import Iterable

# The one list of names for a password. Whatever stands under one is hidden, however short.
# `_` stands for any separator, or none.
PASSWORD_WORDS = (
    "password", "passwd", "pass_phrase", "pass_code", "pass", "pwd", "pw", "pin", "pin_code", "otp", "totp",
    "otp_code", "mfa_code", "2fa_code", "one_time_code", "security_code", "recovery_code", "seed_phrase",
    "recovery_phrase", "backup_code", "secret_answer", "security_answer", "recovery_answer", "challenge_answer",
    "secret_phrase", "secret_word", "memorable_word", "maiden_name", "cvv", "cvc",
    "passwort", "kennwort", "wachtwoord", "mot_de_passe", "contraseña",
    "contrasena", "senha", "пароль", "Пароль", "密码", "密碼", "パスワード", "비밀번호",
)  # fmt: skip
# These also name coins, pages and parsers' tokens, so a short value stays.
TOKEN_WORDS = (
    "secret", "secrets", "string_data", "secret_string", "secret_value", "secret_binary", "secret_text", "token", "credential",
    "credentials", "api_key", "access_key", "secret_key", "private_key", "auth_key", "signing_key",
    "encryption_key", "master_key", "authorization", "cookie",
)  # fmt: skip


def _any_of(words: Iterable[str]) -> str:
    return "|".join(word.replace("_", "[_ -]?") for word in words)


_LONG = _any_of(word for word in PASSWORD_WORDS if len(word.encode()) > 5)
_SHORT = [word for word in PASSWORD_WORDS if len(word.encode()) <= 5]  # `pin` also ends `spin`
_CAMEL = _any_of(map(str.capitalize, _SHORT))
# Patterns for the end of a name, which Hyperscan can compile too.
PASSWORD = rf"(?:(?i:{_LONG}|(?:\b|_)(?:{_any_of(_SHORT)}))|[a-z](?:{_CAMEL}))(?i:[_-]?(?:confirm|confirmation|again|new|old|value|prod)|\d)?"
TOKEN = f"(?i:{_any_of(TOKEN_WORDS)})"

_PASSWORD_NAME = re.compile(rf"{PASSWORD}s?\Z")
_TOKEN_NAME = re.compile(rf"{TOKEN}\Z")
_SECRET_WORD = re.compile(
    rf"{_LONG}|secret|credential|apikey|token(?![a-z])|connection_?string"
    r"|(?<![a-z])(?:pass|pw|auth|pat|dsn|salt|pepper|hmac|mnemonic|creds)(?![a-z])|[_.-](?:key|pwd)(?![a-z])|(?-i:[a-z]Key|^KEY$)"
    r"|(?:database|db|postgres|mysql|mongo(?:db)?|redis|amqp|broker|webhook)_ur[il]",
    re.I,
)
_NOT_THE_VALUE = re.compile(
    r"public|publishable|^(?:vite|react_app)_|(?:cache|sort|primary|partition|issue|project|idempotency|s3|object"
    r"|page|next|csrf|xsrf|gpg|site|anon)_?(?:key|token)|(?<!database)(?<!db)(?<!postgres)(?<!mysql)(?<!mongo)(?<!redis)(?<!amqp)"
    r"(?<!broker)(?<!webhook)_ur[il]$|[_.-](?:file|path|dir|name|user(?:name)?|id|arn|type|mode|host|port|sock|header|"
    r"endpoint|ttl|length|size|limit|count|prefix|method|provider|enabled|domain|region|algorithm|expiry|timeout)$",
    re.I,
)
_PLACEHOLDER = re.compile(
    rb"example|placeholder|redacted|dummy|sample|change[_-]?(?:me|this|it)|replace[_-]?(?:me|with|this)|xxxxx"
    rb"|your[_-]|your(?:api|key|token|secret|pass)|[_-]here\b|not[_-]?(?:a[_-]?)?real|\*\*\*|\.\.\.|0{10}"
    rb"|^<.*>$|^\[.*\]$|^\$[({]|^\$(?-i:[A-Z_][A-Z_0-9]*|[a-z_]+)$|^\{.*\}$|^%\(?\w+[%)]s?$",
    re.I,
)
_COMMON = re.compile(
    rb"(?:my|the|db|test|dev|local|default|super|some|fake|admin|root|user|postgres|mysql|redis|guest|pass(?:word|wd)?"
    rb"|pwd|secret|token|api|key|development|production|123456?|123|[_-])+",
    re.I,
)


def is_placeholder(value: bytes) -> bool:
    return _PLACEHOLDER.search(value[:80]) is not None


def is_common(value: bytes) -> bool:
    """True of a password such as `postgres`, which honest text holds too."""
    return len(value) < 20 and _COMMON.fullmatch(value) is not None


def is_secret_name(name: str) -> bool:
    """Whether a variable or setting of this name holds a secret."""
    return bool(_SECRET_WORD.search(name)) and not _NOT_THE_VALUE.search(name)


def is_password_name(name: str) -> bool:
    """Whether an argument or field of this name takes a password, as `new_passcode` and `cardPin` do."""
    return bool(_PASSWORD_NAME.search(name[-40:]))


def is_token_name(name: str) -> bool:
    return bool(_TOKEN_NAME.search(name[-40:]))


def is_password(name: str, value: str) -> bool:
    """Whether an argument's value must stay out of records."""
    if is_password_name(name):
        return bool(value) and not (name.lower().endswith("pwd") and value.startswith("/"))
    return len(value) >= 8 and is_token_name(name)
