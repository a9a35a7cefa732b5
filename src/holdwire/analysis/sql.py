"""Which database statements lose data or hand out every right. Strings and comments are only data."""

import re

_NOISE = re.compile(r"'(?:[^']++|'')*+'|--[^\n]*|/\*(?!!)(?:[^*]++|\*(?!/))*+(?:\*/)?")
_RISKY = re.compile(
    r"(?:^|;|\bas\s*+\(|\bbegin\s)\s*+((?:drop|truncate|alter|delete|update|create|grant|db\.)[^;]*+)", re.I
)
_LOSS = re.compile(
    r"(?:drop\s+(?:database|schema|table|keyspace|owned)|truncate)\s|alter\s+table\s.*?\sdrop\s+column\s"
    r"|(?:delete\s+from|update)\s(?!.*?\bwhere\s(?!\s*+(?:1\s*=\s*1|true)\s*$))"
    r"|db\..*?(?:\bdrop(?:Database)?\(\s*\)|\.(?:deleteMany|remove)\(\s*\{\s*\}\s*\))",
    re.I | re.S,
)
_SCRATCH = re.compile(r"(?:\b|_)(?:test|te?mp|scratch)(?:\b|_|db)", re.I)
# Many a real table is about tests, as `test_results` is.
_ABOUT_TESTS = re.compile(r"(?:\b|_)test_(?!t(?:able|bl)?\d*\b)(?![^.\s]*\.)", re.I)
_OF_TABLES = re.compile(r"(?!drop\s+(?:database|schema|keyspace)\s)", re.I)
_GRANT = re.compile(r"(?:alter|create)\s+(?:user|role)\s.*?\ssuperuser\b|grant\s+all\b.{0,30}\*\.\*", re.I)
_OBJECTS = re.compile(r"\s(?:set|where|using|returning|drop\s+column)\s", re.I)


def is_scratch(name: str) -> bool:
    return bool(_SCRATCH.search(name))


def findings(text: str) -> dict[str, str]:
    """For each kind of finding, the first words of the first statement that gives it."""
    found: dict[str, str] = {}
    for match in _RISKY.finditer(_NOISE.sub(" ", text)):
        statement = match[1]
        if _LOSS.match(statement):
            # Only what is named for tests is scratch, and every one of a list must be.
            named = _OBJECTS.split(statement, 1)[0]
            named = _ABOUT_TESTS.sub("_", named) if _OF_TABLES.match(statement) else named
            if not all(map(is_scratch, named.split(","))):
                found.setdefault("loss.database", " ".join(statement[:80].split()[:5]))
        elif _GRANT.match(statement):
            found.setdefault("privilege.raised", " ".join(statement[:80].split()[:3]))
    return found
