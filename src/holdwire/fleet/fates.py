"""What became of stored calls, by the tables of `state/outcomes.py`."""

import time
from collections.abc import Sequence

import msgspec

from holdwire.fleet.store import Store
from holdwire.model import Acted, Answered, Decided, Source, Verdict
from holdwire.state.outcomes import FATES, RANKS, SIGNS, Replies, waits_since

_ACTIONS = [sign for sign in SIGNS if "/" not in sign]
_IN_DETAIL = "if(JSONHas(detail, '{0}'), JSONExtractString(detail, '{0}'), subject)".format


def _rank(sign: str, signs: Sequence[str], otherwise: str) -> str:
    ranks = [RANKS[SIGNS[each]] for each in signs]
    return f"transform({sign}, {list(signs)}, {ranks}, {RANKS[otherwise]})"


def outcome_sql(since: int) -> str:
    """An expression for the outcome of a row of `calls` that is no older than `since`."""
    answers = _rank("concat(verdict, '/', source)", [sign for sign in SIGNS if "/" in sign], "denied")
    signs = f"""SELECT agent, id, {answers} AS rank FROM answers WHERE time >= {since:d}
        UNION ALL SELECT {_IN_DETAIL("agent")}, {_IN_DETAIL("call")}, {_rank("action", _ACTIONS, "held")}
        FROM actions WHERE time >= {since:d} AND action IN {_ACTIONS}
        AND (action != 'hold.extend' OR JSONExtractFloat(detail, 'expires') > {time.time():.0f})"""
    replied = ", ".join(
        f"""(agent, id) IN (SELECT agent, id FROM ({signs}) GROUP BY agent, id
        HAVING max(rank) IN {[RANKS[fate] for fate in FATES if FATES[fate] == outcome]}), '{outcome}'"""
        for outcome in ("ran", "stopped", "waiting")
    )
    own = f"transform(concat(verdict, '/', would), {list(SIGNS)}, {[FATES[f] for f in SIGNS.values()]}, '')"
    unanswered = f"time >= {waits_since()} AND NOT synthetic, '{FATES['held']}', '{FATES['expired']}'"
    return f"multiIf(verdict != 'hold', {own}, {replied}, {unanswered})"


def replies(store: Store, calls: Sequence[Decided]) -> Replies:
    """The stored replies to those of the calls that were held."""
    if not (held := [call for call in calls if call.verdict == "hold"]):
        return Replies()
    which = {"ids": [call.id for call in held], "since": min(call.time for call in held)}
    answers = store.select(
        tuple[int, str, str, str, Verdict, Source, str, str],
        """SELECT time, id, agent, session, verdict, source, `by`, reason FROM answers
        WHERE time >= {since:Int64} AND id IN {ids:Array(String)} ORDER BY time""",
        **which,
    )
    actions = store.query(
        f"""SELECT time, action, `by`, subject, detail FROM actions WHERE time >= {{since:Int64}}
        AND action IN {_ACTIONS} AND {_IN_DETAIL("call")} IN {{ids:Array(String)}} ORDER BY time""",
        **which,
    )
    acted = (Acted(at, name, by, on, msgspec.json.decode(detail)) for at, name, by, on, detail in actions)
    return Replies([*acted, *(Answered(*row) for row in answers)])
