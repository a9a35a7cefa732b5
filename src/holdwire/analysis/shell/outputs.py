"""Commands that are known by what they print: a secret out of its store, or the place of a tool's cache."""

import re

from holdwire.analysis.shell.options import whole_words
from holdwire.analysis.shell.run import Run, Source

_SECRET = Source(("env:STORED_SECRET",), derived=True)
_SPARE = Source(spare=True)
_PLACES = (
    r"cache dir|--cache|config (get )?cache(-dir)?|pm cache|store path|root( -g)?|env info (-p|--path)|--venv"
    r"|env GO(MOD)?CACHE|info (output_\w+|bazel-\w+)"
)
_PLACING = re.compile(r"(?i)cache|dir|home|prefix|venv|gopath|store")

# A pattern is looked for among the arguments, and a space in it stands between two of them.
_ROWS: dict[str, list[tuple[str, Source]]] = {
    "kubectl oc": [(r"get( -\S+( \S+)?){0,3} secrets?([/,].*)?|config view", _SECRET)],
    "aws": [("get-secret-value|export-credentials|--with-decryption", _SECRET)],
    "gcloud": [("secrets versions access", _SECRET), ("print-access-token", Source(("env:GCP_TOKEN",)))],
    "az": [("keyvault secret show", _SECRET)],
    "gh glab": [("auth token", Source(("env:GH_TOKEN",)))],
    "vault bao op bw pass gopass secret-tool": [("get|read|show|lookup|export", _SECRET)],
    "doppler infisical heroku": [("secrets|export|config(:get)?|auth:token", _SECRET)],
    "sops ansible-vault": [("-d|--decrypt|decrypt|view", _SECRET)],
    "security": [(r"find-\w+-password|dump-keychain", _SECRET)],
    "pip pip3 uv yarn npm pnpm bun poetry pipenv go brew bazel": [(rf"\A({_PLACES})\Z", _SPARE)],
}
TABLE = {name: rows for key, rows in _ROWS.items() for name in key.split()}


def printed(run: Run, name: str, args: list[str]) -> Source | None:
    text = "\n".join(args[:30])
    if ("set" in args[:3] or args[:2] == ["env", "-w"]) and _PLACING.search(text):
        run.note("caches", "moved")
    for pattern, source in TABLE[name]:
        if whole_words(pattern).search(text):
            # A tool that the session has pointed at another folder prints that one.
            moved = source.spare and (run.noted("caches") or any(map(_PLACING.search, run.variables)))
            return None if moved else source
    return None
