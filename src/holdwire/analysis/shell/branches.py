"""What a branch leaves behind: the set of values that a variable or the current folder may have.

A command that consults such a value is followed once for each, so the cost grows with the values that
are used together, and not with the number of ways through a script.
"""

from collections.abc import Callable, Iterator
from itertools import product
from math import prod

from holdwire.analysis.shell.repair import Unreadable
from holdwire.analysis.shell.run import FOLDER, MARK, Either, Run
from holdwire.analysis.shell.words import BREAK

MAX_VALUES = 64
_FEW = 8
_COMBINATIONS = 16

State = dict[str, str]  # the variables, and the current folder under `FOLDER`
Values = tuple[str | None, ...]  # None where a variable is left as it was inherited


def state(run: Run) -> State:
    run.spend(len(run.variables) // 100)
    return run.variables | {FOLDER: run.cwd}


def enter(run: Run, start: State) -> None:
    run.variables = dict(start)
    run.cwd = run.variables.pop(FOLDER)


def join(run: Run, ends: list[State]) -> None:
    """Go on from any of these states."""
    joined = dict(ends[0])
    for name in {name: None for end in ends for name in end}:
        values = [end.get(name) for end in ends]
        if any(value is not values[0] for value in values):
            joined[name] = _either(run, name, [each for value in values for each in _values(value)])
    enter(run, joined)


def each_way(run: Run, follow: Callable[[], str]) -> str:
    """Follow a command, and again for each set of values that it consults. Returns all the outputs."""
    start, outer, effects = state(run), run.consulted, run.a.facts.effects
    run.consulted = consulted = {FOLDER}
    count = len(effects)
    output = follow()
    acts = len(effects) > count
    outputs: dict[str, None] = {}
    open_names: list[str] = []
    # One value may lead the command to consult a variable that the others did not.
    while open_names != (found := sorted(name for name in consulted if isinstance(start.get(name), Either))):
        open_names, ends, outputs = found, [], {}
        for way in _ways([_values(start[name]) for name in open_names], every=acts):
            run.spend()
            chosen = start | dict(zip(open_names, way, strict=True))
            enter(run, {name: value for name, value in chosen.items() if value is not None})
            outputs[follow()] = None
            ends.append(state(run))
        join(run, ends)
    run.consulted = outer | consulted if len(outputs) != 1 else outer
    return "".join(outputs) if outputs else output


def _ways(sets: list[Values], *, every: bool) -> Iterator[Values]:
    """Every combination. A command that only prints or assigns gets each value once, if there are many."""
    if every or prod(map(len, sets)) <= _COMBINATIONS:
        return product(*sets)
    longest = max(map(len, sets))
    return (tuple(values[min(at, len(values) - 1)] for values in sets) for at in range(longest))


def _values(value: str | None) -> Values:
    return value.values if isinstance(value, Either) else (value,)


def _either(run: Run, name: str, values: list[str | None]) -> str:
    run.spend(len(values) // 20)
    distinct = list({_meaning(run, value): value for value in values if value is not None}.values())
    if len(distinct) > _FEW and name != FOLDER:
        distinct = _covering(run, distinct)
    if len(distinct) > MAX_VALUES:
        raise Unreadable(f"its branches give one variable or the folder more than {MAX_VALUES} values")
    # An inherited value adds nothing to one that is unknown as well.
    inherited = None in values and not any(MARK.fullmatch(value) for value in distinct)
    if len(distinct) == 1 and not inherited:
        return distinct[0]
    either = Either(distinct[0])
    either.values = (*distinct, None) if inherited else tuple(distinct)
    run.forked = True
    return either


def _meaning(run: Run, value: str) -> str:
    """What tells two values apart. Sums do not, nor do the outputs of two programs that are alike unknown."""
    if value.startswith("$(("):
        return "$(("
    return value if value.isascii() else MARK.sub(lambda mark: f"<{hash(repr(run.source(mark[0])))}>", value)


def _covering(run: Run, values: list[str]) -> list[str]:
    """A list that branches add to has a value for each subset. Keep the fullest, and one for each word."""
    kept, seen = [], set[str]()
    for value in sorted(values, key=len):
        words = set(_meaning(run, value).replace(":", " ").replace(BREAK, " ").split()) or {""}
        if not words <= seen:
            kept.append(value)
            seen |= words
    return list(dict.fromkeys([max(values, key=len), *kept]))
