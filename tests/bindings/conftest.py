import json

import pytest

from holdwire import Guard


@pytest.fixture
def under(home):
    guards = []

    def make(tools=None, records=None, closed=False, mode="enforce", **more):
        entry = {"closed": closed, "records": records or {}, "tools": tools or {}}
        file = home / f"{len(guards)}.yaml"
        file.write_text(json.dumps({"version": 1, "bindings": {"*": entry}, **more}))
        guards.append(Guard(file, mode=mode))
        return guards[-1]

    yield make
    for guard in guards:
        guard.close()
