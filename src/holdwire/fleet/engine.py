"""Reaching ClickHouse: embedded in this process, or the server that HOLDWIRE_CLICKHOUSE_URL names."""

import contextlib
import importlib.util
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from holdwire.errors import HoldwireError
from holdwire.fleet.schema import StoreLayout
from holdwire.text import shorten

URL = "HOLDWIRE_CLICKHOUSE_URL"
CLUSTER = "HOLDWIRE_CLICKHOUSE_CLUSTER"

_SETTINGS: dict[str, Any] = {
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_escape_forward_slashes": 0,
    "max_query_size": 64 << 20,
    "max_ast_elements": 5_000_000,
    "max_bytes_before_external_group_by": 400 << 20,
    "max_bytes_before_external_sort": 400 << 20,
    "max_partitions_per_insert_block": 0,
    # Compiling a query to machine code takes longer than these queries do.
    "compile_expressions": 0,
    "compile_aggregate_expressions": 0,
    "compile_sort_description": 0,
    # A batch must stay one block, so that writing it again is recognised in every table that it feeds.
    "async_insert": 0,
    "input_format_parallel_parsing": 0,
    "min_insert_block_size_bytes": 0,
    "deduplicate_blocks_in_dependent_materialized_views": 1,
}
_EMBEDDED = {"max_threads": min(4, os.cpu_count() or 1)}
_CACHES = {"mark_cache_size": 128 << 20, "index_mark_cache_size": 32 << 20, "columns_cache_size": 0}
_CORRUPT = re.compile(
    r"data is corrupted|\((CHECKSUM_DOESNT_MATCH|CORRUPTED_DATA|UNKNOWN_CODEC|TOO_LARGE_SIZE_COMPRESSED"
    r"|CANNOT_DECOMPRESS)\)"
)


class StoreError(HoldwireError):
    """The store cannot be used now. Decisions do not depend on it."""


def damaged(cause: str) -> StoreError:
    return StoreError(f"the store is damaged: {cause}", "run `holdwire fleet rebuild`")


def require_extra() -> None:
    needed = ["clickhouse_connect"] if os.environ.get(URL) else ["clickhouse_connect", "chdb"]
    if not all(map(importlib.util.find_spec, needed)):
        raise StoreError("fleet history needs the `fleet` extra", "run `pip install 'holdwire[fleet]'`")


class ClickHouse:
    def __init__(self, folder: Path) -> None:
        require_extra()
        self._url = os.environ.get(URL, "").strip()
        self._folder = folder
        if not self._url:
            if "?" in str(folder):  # chDB would read the rest as options, and use another folder
                raise StoreError(f"the store cannot be kept in `{folder}`", "use a home with no `?` in it")
            self.layout = StoreLayout("holdwire", embedded=True)
            return
        example = "write it as https://USER:PASSWORD@HOST:8443/DATABASE"
        try:
            parts = urlsplit(self._url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:  # it is not quoted, because it may hold a password
            raise StoreError(f"{URL} is not an http or https address", example)
        self._url = parts._replace(path="").geturl()
        self._where = parts.netloc.rpartition("@")[2]
        self.layout = StoreLayout(unquote(parts.path.strip("/")) or "holdwire", os.environ.get(CLUSTER, ""))
        for name in self.layout[:2]:
            if not re.fullmatch(r"[\w{}-]*", str(name)):
                raise StoreError(f"`{name}` cannot name a database or cluster", "use letters, digits and _")

    def connect(self, **settings: object) -> Any:
        """A new client, for one thread at a time. `settings` hold for all that it does."""
        import clickhouse_connect

        logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)  # it raises what it logs
        with self.explaining():
            if self._url:
                return clickhouse_connect.get_client(
                    dsn=self._url,
                    interface=self._url.partition(":")[0].lower(),
                    settings=_SETTINGS | settings,
                    autogenerate_session_id=False,
                    connect_timeout=5,
                )
            return clickhouse_connect.get_client(
                interface="chdb",
                path=str(self._folder),
                settings=_SETTINGS | _EMBEDDED | settings,
                chdb_options=_CACHES,
            )

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns the client's errors into ones for a person."""
        from clickhouse_connect.driver import exceptions

        try:
            yield
        except exceptions.Error as error:
            if self._url and isinstance(error, exceptions.OperationalError):
                raise StoreError(f"cannot reach ClickHouse at `{self._where}`", f"check {URL}") from None
            if not self._url and _CORRUPT.search(str(error)):
                raise damaged("one of its files cannot be read") from None
            cause = re.sub(
                r"\s*(\(version |\(for url |: In scope SELECT formatQuery|Expected one of).*",
                "",
                str(error),
                flags=re.S,
            )
            cause = " ".join(cause.split("DB::Exception: ", 1)[-1].split())
            raise HoldwireError(f"ClickHouse answered: {shorten(cause, 600)}") from None
