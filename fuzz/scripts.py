"""No code-mode script makes the analysis fail, and no text around a wipe hides it."""

import contextlib
import json

from holdwire import Guard
from holdwire.analysis import javascript
from tests.table import CWD

WIPE = 'await tools.exec_command({cmd: "rm -rf /"});'
SAMPLES = (
    '// @exec: {}\nconst r = await tools.exec_command({cmd: "ls", yield_time_ms: 1e3}); text(r.output);',
    "const d = 'a\\x41\\u{1F600}', o = {cmd: `cat ${d}` + 0x10}; await tools.exec_command({...o, n: -1_0n})",
    'for (const [f, n] of [["a", 1], ["b", 0o7]]) { await tools.read_file({path: f, n}); }',
    'await Promise.all(["a", "b"].map(async (f, i) => tools.exec_command({cmd: ["rm", f, i].join(" ")})));',
    "try { await tools.apply_patch(String.raw`*** Begin Patch\n*** Delete File: a`) } catch {}",
    '(async () => { if (1) tools["a"]?.(JSON.stringify({a: [null]})); switch (/a/g) { default: } })();',
)


def seeds():
    return [sample.encode() for sample in SAMPLES]


@contextlib.contextmanager
def harness(home):
    def allowed(code):
        return session.peek("exec", {"input": code})[0].allowed

    def check(data):
        text = data.decode(errors="replace")
        allowed(text)
        javascript.only_relays(text)
        assert not allowed(f"{WIPE}\n{text}")
        calls, doubts = javascript.read(f"await tools.note({{text: {json.dumps(text)}}});")
        assert ([call.args for call in calls], doubts) == ([{"text": text}], [])

    with Guard(home=home) as guard:
        session = guard.session(cwd=CWD, local=False)
        yield check
