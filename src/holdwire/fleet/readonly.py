"""SQL that a person or a model wrote: one SELECT on the history's tables, within limits.

Embedded, `readonly = 1` still lets through `file('x')` as a value, INTO OUTFILE, SETTINGS and a second
statement. So the query is first judged on the tree that ClickHouse's own parser makes of it.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from holdwire.errors import HoldwireError
from holdwire.fleet import schema
from holdwire.fleet.store import QueryResult, Store

MAX_SQL = 20_000
MAX_ROWS = 10_000
SECONDS = 20
OLDEST = "26.1"
LIMITS = {
    "max_execution_time": SECONDS,
    "max_memory_usage": 1 << 30,
    "max_result_bytes": 32 << 20,
    "readonly": 1,  # last, because nothing can be set after it
}

_TABLES = frozenset(table.name for table in schema.HISTORY)
_NODES = frozenset({
    "SelectWithUnionQuery", "SelectIntersectExceptQuery", "SelectQuery", "ExpressionList", "Function",
    "Identifier", "Literal", "Asterisk", "QualifiedAsterisk", "Subquery", "WithElement", "QueryParameter",
    "TablesInSelectQuery", "TablesInSelectQueryElement", "TableExpression", "TableIdentifier", "TableJoin",
    "ArrayJoin", "OrderByElement", "WindowDefinition", "WindowListElement", "InterpolateElement",
    "ColumnsTransformerList", "ColumnsExceptTransformer",
})  # fmt: skip
# ClickHouse's own categories of functions that only compute. The rest, and any new one, may reach beyond the
# rows: to files, dictionaries, the network, models or the server's settings.
_CATEGORIES = frozenset({
    "Aggregate Functions", "Arithmetic", "Arrays", "Bit", "Bitmap", "Comparison", "Conditional",
    "Dates and Times", "Distance", "Encoding", "Hash", "IP Address", "JSON", "Logical", "Map", "Mathematical",
    "Null", "Random Number", "Rounding", "String", "String Replacement", "String Search", "String Splitting",
    "Time Window", "Tuple", "Type Conversion", "URL", "UUID",
})  # fmt: skip
_OTHERS = frozenset({
    "_CAST", "bar", "byteSize", "caseWithExpression", "countDigits", "currentDatabase", "currentUser",
    "digits", "formatReadableDecimalSize", "formatReadableQuantity", "formatReadableSize",
    "formatReadableTimeDelta", "rowNumberInAllBlocks", "toTypeName", "transform", "version",
})  # fmt: skip
_SYNTAX = ("lambda", "exists", "grouping", "untuple")  # which the tree shows as functions
_COMBINATOR = re.compile(r"(if|array|map|distinct|ordefault|ornull|foreach|argmin|argmax)$")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*["]""")
_IN = re.compile(r"(global)?(not)?(null)?in(ignoreset)?", re.I)
_LISTS = ("tuple", "array", "CAST", "_CAST")
_HELP = f"write one SELECT on {', '.join(sorted(_TABLES))}"


def _refuse(what: str) -> HoldwireError:
    return HoldwireError(f"a query may not use {what}", _HELP)


@lru_cache(1)
def _functions(store: Store) -> dict[str, bool]:
    """Whether each function that this ClickHouse has is allowed, by its name in lower case."""
    listed = store.query("SELECT name, alias_to, categories FROM system.functions")
    allowed = {name for name, _, category in listed if category in _CATEGORIES or name in _OTHERS}
    if "count" not in allowed:  # an older server has no categories to tell the safe ones by
        raise HoldwireError(f"a query of your own needs ClickHouse {OLDEST} or later", "upgrade the server")
    known = dict.fromkeys(_SYNTAX, True)
    for name, meaning, _ in listed:
        known[name.lower()] = known.get(name.lower(), True) and (meaning or name) in allowed
    return known


def _is_allowed(function: str, known: Mapping[str, bool]) -> bool:
    name = function.lower()
    while name not in known and (combined := _COMBINATOR.search(name)):
        name = name[: combined.start()]
    return known.get(name, False)


def _check(tree: str, sql: str, database: str, functions: Mapping[str, bool]) -> None:
    # The tree has a node to a line, and shows names as they are.
    if any(quoted[0] != "'" and "\\" in quoted for quoted in _QUOTED.findall(sql)):
        raise _refuse("a name with a line break, a quote or a backslash in it")
    names = {*_TABLES, *(f"{database}.{table}" for table in _TABLES)}
    names.update(re.findall(r"(\w+) AS (?:MATERIALIZED )?\(", _QUOTED.sub("''", sql)))  # those of a WITH
    path: list[list[Any]] = []  # the node's ancestors: kind, name, and children seen so far
    for line in tree.splitlines():
        kind, _, rest = line.strip().partition(" ")
        name = re.sub(r"( ?\(alias .*\))?( ?\(children \d+\))?$", "", rest)
        del path[len(line) - len(line.lstrip(" ")) :]
        if path:
            path[-1][2] += 1
        if kind not in _NODES:
            raise _refuse("SETTINGS" if kind == "Set" else f"`{kind}`")
        # A bare name can be a function too, as in `arrayMap(file, names)`.
        if kind == "Identifier" and not functions.get(name.lower(), True):
            raise _refuse(f"`{name}`, which names a function")
        # `x IN name` and `x IN name(...)` also name a table.
        is_set = len(path) > 1 and path[-1][2] == 2 and _IN.fullmatch(path[-2][1])
        if kind == "Function" and (path[-1][0] == "TableExpression" or (is_set and name not in _LISTS)):
            raise _refuse(f"`{name}` as a table")
        if kind == "Function" and not _is_allowed(name, functions):
            raise _refuse(f"the function `{name}`")
        if (kind == "TableIdentifier" or (is_set and kind == "Identifier")) and name not in names:
            raise _refuse(f"the table `{name}`")
        path.append([kind, name, 0])


def query(
    store: Store, sql: str, rows: int = 1000, parameters: Mapping[str, object] | None = None
) -> QueryResult[list[Any]]:
    """A job: at most `rows` rows of a query that is not trusted."""
    if len(sql) > MAX_SQL:
        raise HoldwireError(f"the query is longer than {MAX_SQL:,} characters")
    rows = max(1, min(rows, MAX_ROWS))
    # This refuses a second statement, and drops comments.
    ((plain,),) = store.answer(
        tuple[str], "SELECT formatQuerySingleLine({sql:String})", {"sql": sql.removeprefix("\ufeff")}, LIMITS
    ).rows
    if not plain.lstrip("(").startswith(("SELECT ", "WITH ")):
        raise _refuse(f"`{plain.split()[0]}`")
    bounded = f"SELECT * FROM ({plain}) LIMIT {rows + 1}"
    try:
        tree = store.text(f"EXPLAIN AST {bounded}", **(parameters or {}))
    except HoldwireError as error:
        if "Syntax error" in error.message:
            raise _refuse("INTO OUTFILE, FORMAT or SETTINGS") from None
        raise
    _check(tree, plain, store.layout.database, _functions(store))
    answer = store.answer(list[Any], bounded, parameters or {}, LIMITS)
    return replace(answer, rows=answer.rows[:rows], cut=len(answer.rows) > rows)


def tables(store: Store) -> dict[str, str]:
    """A job: what each table holds, and its columns."""
    columns = dict(
        store.query(
            """SELECT table, arrayStringConcat(groupArray(concat(name, ' ', type)), ', ')
            FROM system.columns WHERE database = currentDatabase() GROUP BY table"""
        )
    )
    return {table.name: f"{table.about}: {columns[table.name]}" for table in schema.HISTORY}
