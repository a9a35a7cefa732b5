"""What database statements do. Strings and comments are only data.

The server's dialect is unknown, and dialects disagree on where a string or a comment ends. So text that
they could read differently is read in each, and the gravest reading stands. Changes are found among the
tokens, so that one is seen inside a statement that does not parse. Only what parses as a query is a read.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal, TypeVar

from msgspec import Struct

if TYPE_CHECKING:
    from sqlglot import exp
    from sqlglot.tokenizer_core import Token

Kind = Literal["read", "execute", "write", "grant", "delete"]
T = TypeVar("T")

_GRAVITY: tuple[Kind, ...] = ("read", "execute", "write", "grant", "delete")
_DIALECTS = ("postgres", "mysql", "tsql", "bigquery", "sqlite")
_DISPUTED = re.compile(r"""[\\#$`\["]|/\*|--\S|'''""")
_LONGEST = 100_000  # characters that are split into tokens
_LONGEST_QUERY = 4000  # tokens that are parsed
_MOST_NAMES = 200  # tables and values that are kept
_MOST_CONDITIONS = 200  # a further one is taken to pick every row
_DEEPEST = 3  # statements inside strings
_RUN_COMMENT = re.compile(r"/\*M?!\d*+")  # MySQL runs what such a comment holds
_COMMENT = re.compile(r"--[^\n]*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?")
# These run the strings that they are given.
_RUNS_STRINGS = re.compile(
    r"^do\b|\b(?:exec|execute|prepare|call|sp_executesql|dblink\w*|query_to_xml)\b", re.I
)
_PLACEHOLDER = re.compile(r"\?|%s|\$\d")
_SHOWS = re.compile(
    r"(?:show|describe|desc|use|begin|start transaction|commit|rollback|end)\b(?!.*\b(?:exec|call))"
    r"|pragma (?:\w+\.)?(?:table_|index_|foreign_key_list|database_list)\w*\b(?!.*=)",
    re.I,
)
_EXPLAIN = re.compile(r"explain\b(?: \([^()]*+\)| analy[sz]e| verbose| query plan)*+", re.I)
_ACTING_FUNCTION = re.compile(
    r"(?:^|_)(?:add|alter|cancel|create|delete|drop|exec|export|grant|import|insert|kill|load|promote|purge"
    r"|reload|remove|reset|send|set|setval|terminate|truncate|unlink|update|write|writefile|cmdshell)(?:_|$)"
    r"|^(?:dblink|http|pg_read_|pg_ls_)",
    re.I,
)

# The patterns below match a statement's tokens, joined by single spaces and with strings emptied.
_CHANGE = re.compile(
    r"(?<![\w.])(?<!\bon )(?<!\bfor )(?:"
    r"(?P<grant>(?:grant|revoke) .{0,300}?\b(?:to|from) |(?:alter|create|drop) (?:user|role|login|policy) "
    r"|alter .{0,200}?\b(?:owner to|row level security)\b|set (?:role|password|session authorization)\b)"
    r"|(?P<delete>delete (?:\S+ ){0,4}?from |(?:^|(?<=then ))delete\b|drop (?!(?:not null|default)\b)[\w\"]"
    r"|truncate (?![(,]|(?:on|from)\b))"
    r"|(?P<write>(?:insert|replace|merge|upsert) (?:\w+ ){0,2}?into |update (?:\S+ ){1,12}?set "
    r"|^(?:insert|update|create|alter|rename|copy|load|export|unload)\b|into (?!@)))",
    re.I,
)
_LOSS = re.compile(
    r"(?:drop (?:database|schema|table|keyspace|owned)|truncate) |alter table .*? drop column ", re.I
)
_ON_ROWS = re.compile(r"(?:delete|update) ", re.I)
# The commonest condition, which needs no parser: a column is compared with a literal, and there is no `or`.
_BY_COLUMN = re.compile(r"(?!.* or )[^()]*? where [a-z_\"][\w.\"]* = [\d'$?]", re.I)
_DROPS_COLUMN = re.compile(r"\balter table .{0,300}? drop column ", re.I)
_RAISES = re.compile(
    r"(?:alter|create) (?:user|role) .*? (?:superuser|bypassrls)\b|grant all\b.{0,30}\* ?\. ?\*"
    r"|alter table .*? (?:disable|no force) row level security"
    r"|grant (?!usage|connect).*? to (?:public|anon)\b",
    re.I,
)
_TABLE = re.compile(
    r"\b(?:from|into|join|update|truncate|table|database|schema) (?:(?:if|not|exists|only|table) )*+"
    r"(?!(?:set|select)\b)([\w\".]++)",
    re.I,
)
_SECRET = re.compile(r"(?:\b|_)(?:passw(?:or)?d|secret|credential|(?:api|private)_?key|token)s?\b(?!_)", re.I)
_OBJECTS = re.compile(r" (?:set|where|using|returning|drop column) ", re.I)
_MONGO_LOSS = re.compile(
    r"\bdb\.[^;\n]{0,200}?(?:\bdrop(?:Database)?\(\s*+\)|\.(?:deleteMany|remove)\(\s*+\{\s*+\}\s*+\))"
)
_SCRATCH = re.compile(r"(?:\b|_)(?:test|te?mp|scratch)(?:\b|_|db)", re.I)
_LIVE = re.compile(r"(?:\b|_)(?:prod|production|prd|live)(?:\b|_|db)", re.I)
# Many a real table is about tests, as `test_results` is.
_ABOUT_TESTS = re.compile(r"(?:\b|_)test_(?!t(?:able|bl)?\d*\b)(?![^.\s]*\.)", re.I)
_OF_TABLES = re.compile(r"(?!drop (?:database|schema|keyspace) )", re.I)

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it would log each statement that it cannot parse


class Reading(Struct):
    """What a text of statements does. One that cannot be understood is at least an `execute`."""

    kind: Kind = "read"
    findings: dict[str, str] = {}  # for each kind, the first words of the first statement that gives it
    verb: str = "select"  # of the first of the gravest changes
    tables: list[str] = []
    values: list[tuple[str, str]] = []  # the literals in changes, each with its column where that shows
    conditions: int = 0  # that were parsed

    def reach(self, kind: Kind, verb: str) -> None:
        graver = _GRAVITY.index(kind) > _GRAVITY.index(self.kind)
        if graver or (kind == self.kind and verb == "update"):
            self.kind, self.verb = kind, verb


def is_scratch(name: str) -> bool:
    return bool(_SCRATCH.search(name)) and not _LIVE.search(name)


def binds_data(text: str) -> bool:
    """Whether a statement takes values by position, and runs none of them."""
    runs = _RUNS_STRINGS.search(text) or re.search(r"\bdo\b(?! (?:nothing|update)\b)", text, re.I)
    return bool(_PLACEHOLDER.search(text)) and not runs


def read(text: str) -> Reading:
    """The gravest thing that these statements do."""
    reading = Reading()
    if (dropped := _MONGO_LOSS.search(text)) and not is_scratch(dropped[0]):
        reading.reach("delete", "delete")
        reading.findings["loss.database"] = dropped[0][:80]
    if text.strip("; \t\r\n"):
        _read(_RUN_COMMENT.sub(" ", text), reading, 0)
    return reading


def tables(text: str) -> set[str] | None:
    """The tables that a statement names. None unless it is one plain query or change."""
    from sqlglot import exp
    from sqlglot.optimizer.scope import Scope, traverse_scope

    # Where a comment or a string ends depends on the database, so these could hide a table.
    if len(text) > 20_000 or any(mark in text for mark in ("\\", "/*", "--", "#", "$$", ";\n")):
        return None
    trees = (_parse(text.strip().removesuffix(";"), dialect) for dialect in ("postgres", "mysql"))
    named: set[str] | None = None
    for tree in filter(None, trees):
        if not isinstance(tree, exp.Query | exp.Insert | exp.Update | exp.Delete) or tree.find(exp.Anonymous):
            return None  # an unknown function may run a query of its own
        if any(each.args.get("field") for each in tree.find_all(exp.In)):
            return None  # to SQLite, `x IN name` reads the table of that name
        own = {
            id(table)
            for scope in traverse_scope(tree)
            for table in scope.tables
            if not table.db and isinstance(scope.cte_sources.get(table.name), Scope)
        }
        found = (table for table in tree.find_all(exp.Table) if id(table) not in own)
        named = (named or set()) | {".".join(part.name for part in t.parts).lower() for t in found}
    return named


def _read(text: str, reading: Reading, depth: int, *, run: bool = False) -> None:
    """Add to a reading. With `run`, the text is the rest of a command that runs its strings."""
    understood = split = False
    for dialect in _DIALECTS if len(text) <= _LONGEST else ():
        statements, is_whole = _statements(text, dialect)
        split |= is_whole
        for tokens in statements:
            if _find_changes(_spelt(tokens), dialect, reading):
                _add_new(reading.values, _values(tokens))
            for inner in _inner(tokens, run) if depth < _DEEPEST else ():
                _read(
                    inner, reading, depth + 1, run=_is_command(tokens) and not _EXPLAIN.match(tokens[0].text)
                )
        understood = understood or (
            is_whole
            and reading.kind == "read"
            and all(_only_reads(tokens, text, dialect) for tokens in statements)
        )
        if is_whole and (understood or reading.kind != "read") and not _DISPUTED.search(text):
            break
    if not split:  # so nothing is known to be a string
        for statement in _COMMENT.sub(" ", text).split(";"):
            _find_changes(" ".join(statement.split()), "", reading)
    if not understood:
        reading.reach("execute", "execute")


def _statements(text: str, dialect: str) -> "tuple[list[list[Token]], bool]":
    """The statements, and whether they are all. Those before an unclosed string may still be run."""
    import sqlglot

    tokenizer = sqlglot.Dialect.get_or_raise(dialect).tokenizer()
    try:
        tokens, is_whole = tokenizer.tokenize(text), True
    except sqlglot.errors.SqlglotError:
        tokens, is_whole = tokenizer.tokens, False
    statements: list[list[Token]] = [[]]
    for token in tokens:
        if token.token_type is sqlglot.TokenType.SEMICOLON:
            statements.append([])
        else:
            statements[-1].append(token)
    return list(filter(None, statements if is_whole else statements[:-1])), is_whole


def _is_string(token: "Token") -> bool:
    return token.token_type.name.endswith("STRING")


def _spelt(tokens: "list[Token]") -> str:
    """A statement without its comments, and with nothing in a string or a quoted name that reads as SQL."""
    words = []
    for token in tokens:
        if token.token_type.name == "IDENTIFIER":
            words.append('"' + re.sub(r"\W", "_", token.text) + '"')
        elif _is_string(token):
            words.append(f"'{token.text}'" if token.text.isalnum() and len(token.text) < 4 else "'_'")
        else:
            words.append(token.text)
    return " ".join(words).replace(" . ", ".")


def _inner(tokens: "list[Token]", run: bool) -> Iterator[str]:
    """The statements that a statement holds as text. The tokeniser leaves a command's rest as one string."""
    strings = [token.text for token in tokens if _is_string(token)]
    if strings and (run or _is_command(tokens) or _RUNS_STRINGS.search(_spelt(tokens))):
        verb = tokens[0].text.lower()
        if verb == "explain":
            yield _EXPLAIN.sub("", f"explain {strings[0]}", count=1)
        elif verb != "show":
            yield from strings


def _is_command(tokens: "list[Token]") -> bool:
    return tokens[0].token_type.name in ("COMMAND", "EXECUTE", "FETCH", "RENAME", "REPLACE")


def _add_new(known: list[T], found: Iterable[T]) -> None:
    for each in found:
        if len(known) < _MOST_NAMES and each not in known:
            known.append(each)


def _values(tokens: "list[Token]") -> Iterator[tuple[str, str]]:
    """A statement's literals, and whom it grants to."""
    for at, token in enumerate(tokens[2:], 2):
        before = tokens[at - 1].text.lower()
        if before == "to" and tokens[0].text.lower() == "grant":
            yield "grantee", token.text
        elif _is_string(token) or (token.token_type.name == "NUMBER" and before == "="):
            yield tokens[at - 2].text if before == "=" else "", token.text


def _copies_secrets(statement: str) -> bool:
    """Whether a change takes what is named as a secret and puts it where nothing is."""
    place, *sources = re.split(r"\bselect\b", statement[:_LONGEST_QUERY], maxsplit=1, flags=re.I)
    into = _TABLE.search(place)
    return bool(sources and into and _SECRET.search(sources[0]) and not _SECRET.search(place))


def _find_changes(statement: str, dialect: str, reading: Reading) -> bool:
    """Add a statement's changes and tables to a reading. True when it has a change."""
    _add_new(reading.tables, (name.replace('"', "") for name in _TABLE.findall(statement)))
    starts = []
    for change in _CHANGE.finditer(statement):
        kind: Kind = "grant" if change["grant"] else "delete" if change["delete"] else "write"
        reading.reach(kind, change[0].split()[0].lower())
        starts.append(change.start())
    if column := _DROPS_COLUMN.search(statement):
        starts.append(column.start())
    for start in starts:
        clause = _clause(statement[start : start + _LONGEST_QUERY])
        if _RAISES.match(clause):
            reading.findings.setdefault("privilege.raised", " ".join(clause.split()[:3])[:80])
        elif _loses(clause, dialect, reading) and not _on_scratch(clause):
            reading.findings.setdefault("loss.database", " ".join(clause.split()[:5])[:80])
        elif _copies_secrets(clause):
            reading.findings.setdefault("secret.copied", " ".join(clause.split()[:3])[:80])
    return bool(starts)


def _clause(text: str) -> str:
    """The text up to the bracket that closes around it."""
    depth = 0
    for bracket in re.finditer(r"[()]", text):
        depth += 1 if bracket[0] == "(" else -1
        if depth < 0:
            return text[: bracket.start()]
    return text


def _loses(clause: str, dialect: str, reading: Reading) -> bool:
    """Whether a change takes a whole database, table or column."""
    if not _ON_ROWS.match(clause):
        return bool(_LOSS.match(clause))
    if not re.search(r" where ", clause, re.I):
        return True
    if _BY_COLUMN.match(clause):
        return False
    reading.conditions += 1
    if reading.conditions > _MOST_CONDITIONS:
        return True
    tree = _parse(clause, dialect) if dialect else None
    if tree is None:
        return bool(re.search(r" where (?:1 ?= ?1|true)\s*$", clause, re.I))
    where = tree.args.get("where")
    return where is None or _picks_all(where.this)


def _picks_all(condition: "exp.Expr") -> bool:
    from sqlglot import exp

    condition = condition.unnest()
    if isinstance(condition, exp.Or | exp.And):
        either = any if isinstance(condition, exp.Or) else all
        return either(_picks_all(part) for part in condition.flatten())
    if isinstance(condition, exp.EQ):
        return bool(condition.left == condition.right)
    return condition != exp.false() and not condition.find(exp.Column, exp.Placeholder, exp.Parameter)


def _on_scratch(clause: str) -> bool:
    """Only what is named for tests is scratch, and every one of a list must be."""
    named = _OBJECTS.split(clause, 1)[0]
    named = _ABOUT_TESTS.sub("_", named) if _OF_TABLES.match(clause) else named
    return all(map(is_scratch, named.split(",")))


def _parse(text: str, dialect: str) -> "exp.Expr | None":
    import sqlglot

    try:
        return sqlglot.parse_one(text, dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError, ValueError, TypeError, AttributeError, LookupError):
        return None


def _only_reads(tokens: "list[Token]", text: str, dialect: str) -> bool:
    from sqlglot import exp

    spelt = _spelt(tokens)
    if _SHOWS.match(spelt):
        return True
    if tokens[0].text.lower() == "explain" and _is_command(tokens):
        return len(tokens) > 1  # what it explains is read as a statement of its own
    query = text[tokens[0].start : tokens[-1].end + 1]
    if explained := _EXPLAIN.match(query):
        query = query[explained.end() :]
    if len(tokens) > _LONGEST_QUERY or not re.match(r"[\s(]*+(?:select|with|values)\b", query, re.I):
        return False
    tree = _parse(query, dialect)
    return isinstance(tree, exp.Query | exp.Values) and not any(
        isinstance(node, exp.DML | exp.Into | exp.Command)
        or (isinstance(node, exp.Anonymous) and _ACTING_FUNCTION.search(node.name))
        for node in tree.walk()
    )
