"""A push in which the gate sees only the run's own branch, or new ones, changes no other ref in real git."""

import contextlib
import hashlib
import os
import subprocess

from holdwire.analysis.traffic import _updates

NONE = b"0" * 40
EMPTY_PACK = b"PACK\0\0\0\2\0\0\0\0"
KEPT = ("refs/heads/main", "refs/tags/v1")
HEAD = (
    b"tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\n"
    b"author A <a@example.com> 0 +0000\ncommitter A <a@example.com> 0 +0000\n\n"
)
COMMITS = (HEAD + b"one\n", HEAD + b"two\n")
OLD, NEW = (hashlib.sha1(b"commit %d\0%b" % (len(each), each)).hexdigest().encode() for each in COMMITS)


def packets(*lines):
    return b"".join(b"%04x%b" % (len(line) + 4, line) for line in lines) + b"0000"


def seeds():
    own = b"%b %b refs/heads/work\0report-status" % (OLD, NEW)
    pack = EMPTY_PACK + hashlib.sha1(EMPTY_PACK).digest()
    for ref in map(str.encode, KEPT):
        for old, new in (OLD, NEW), (OLD, NONE), (NONE, NEW):
            other = b"%b %b %b\n" % (old, new, ref)
            yield packets(b"shallow " + OLD, own, other) + pack
            yield packets(own + b" push-options") + packets(other) + pack
            yield (
                packets(b"push-cert\0", b"certificate version 0.1\n", b"\n", other, b"push-cert-end\n") + pack
            )


@contextlib.contextmanager
def harness(home):
    (remote := home / "remote").mkdir(parents=True)

    def git(*words, data=b""):
        environ = {"PATH": os.environ["PATH"], "GIT_DIR": str(remote)}
        return subprocess.run(
            ["git", *words], input=data, env=environ, capture_output=True, check=False
        ).stdout

    git("init", "--bare", "--initial-branch=work")
    git("mktree")
    for commit in COMMITS:
        git("hash-object", "-w", "--stdin", "-t", "commit", data=commit)
    for ref in KEPT:
        git("update-ref", ref, OLD)

    def check(data):
        passes = all(
            (ref, change) == (b"refs/heads/work", "move")
            or (change == "create" and ref[:11] == b"refs/heads/")
            for ref, change in _updates(data)
        )
        if passes and OLD in data and any(ref.encode() in data for ref in KEPT):
            git("receive-pack", "--stateless-rpc", remote, data=data)
            assert git("rev-parse", *KEPT).split() == [OLD, OLD]

    yield check
