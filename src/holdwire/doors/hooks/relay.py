"""The hook itself: `python -I -S relay.py HOME CLIENT HOOK DEADLINE` asks the resident process.

It is compiled on every call and must start as fast as a bare interpreter, so it stays short and imports only
modules written in C. The request is a line of fields and then the input. The reply is the exit status (or
`R`: this process is out of date, ask again), the text, and a zero byte.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

PACKAGE = __file__.rsplit("/", 3)[0]


def slow_path():  # type: ignore[no-untyped-def]
    sys.path.append(PACKAGE.rpartition("/")[0])
    from holdwire.doors.hooks import launch

    return launch


def expire(*_: object) -> None:
    raise RuntimeError("no answer came in time")


def exchange(home: str, client: str, hook: str, deadline: str) -> bytes:
    payload = sys.stdin.buffer.read()
    if home[0] == "~":  # a managed hook, which serves every user
        import pwd

        try:
            home = pwd.getpwuid(posix.geteuid()).pw_dir + home[1:]
        except KeyError:
            raise RuntimeError("this user id has no account, and so no home folder") from None
    version = posix.stat(PACKAGE + "/__init__.py")
    stamp = f"{version.st_ino}-{version.st_mtime_ns}"
    request = f"{stamp} {client} {hook} {deadline} {posix.getpid()} {len(payload)}\n".encode() + payload
    for _ in range(4):
        connection = _socket.socket(_socket.AF_UNIX)
        try:
            posix.chdir(home + "/hooks")  # a socket's whole path may be too long for its address
            if posix.stat(".").st_uid != posix.geteuid():
                raise RuntimeError(f"`{home}` belongs to another user")
            connection.connect("socket")
        except OSError:
            connection = slow_path().connect(home, stamp)  # type: ignore[no-untyped-call]
        try:
            connection.sendall(request)
            reply = b"".join(iter(lambda: connection.recv(65536), b""))  # noqa: B023 (used at once)
        except OSError:
            continue
        if reply[-1:] == b"\0" and reply[:1] != b"R":
            return reply[:-1]
    raise RuntimeError(f"its resident process keeps stopping; see {home}/hooks/log")


if __name__ == "__main__":
    home, client, hook, deadline = sys.argv[1:]
    _signal.signal(_signal.SIGALRM, expire)
    _signal.alarm(int(deadline))
    try:
        reply = exchange(home, client, hook, deadline)
    except Exception as error:
        try:
            reply = slow_path().refusal(client, hook, error)  # type: ignore[no-untyped-call]
        except Exception:  # a crash would exit with 1, on which some clients go ahead
            reply = b"2Holdwire is only partly installed, so this was stopped. Ask the user to install it."
    _signal.alarm(0)
    stream = sys.stdout.buffer if reply[:1] == b"0" else sys.stderr.buffer
    stream.write(reply[1:])
    stream.flush()
    posix._exit(int(reply[:1]))  # an orderly shutdown would take longer than all of the above
