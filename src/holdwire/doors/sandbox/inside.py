"""The sandbox's first process: `python -I -S inside.py SUPERVISOR CONTROL PORTS PROGRAM COMMAND…`.

It runs the command, and makes the sockets that the supervisor needs in this network namespace. It has no
right that the command lacks. When it ends, the kernel ends every other process. It is compiled for every run,
so it imports only modules written in C.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import posix
import sys

STARTED, STOPPED = b"+", b"z"
NOT_FOUND, NOT_EXECUTABLE, ABANDONED = 127, 126, 125


def hand_over(supervisor: _socket.socket, descriptors: list[int]) -> None:
    numbers = b"".join(each.to_bytes(4, sys.byteorder) for each in descriptors)
    supervisor.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
    for each in descriptors:
        posix.close(each)


def listener(port: str) -> int:
    listening = _socket.socket()
    listening.bind(("127.0.0.1", int(port)))
    listening.listen(_socket.SOMAXCONN)
    return listening.detach()


def make_sockets(supervisor: _socket.socket) -> None:
    try:
        while family := supervisor.recv(1):
            hand_over(supervisor, [_socket.socket(family[0]).detach()])
    finally:
        posix._exit(ABANDONED)


def pass_signals(control: _socket.socket, group: int) -> None:
    while number := control.recv(1):
        try:  # noqa: SIM105 (contextlib is slow to import)
            posix.killpg(group, number[0])
        except OSError:
            pass


def become(program: str, command: list[str], terminal: int | None) -> None:
    """Run the command as a shell would run a job: in a group of its own, which has the terminal."""
    posix.setpgid(0, 0)
    if terminal is not None:
        _signal.signal(_signal.SIGTTOU, _signal.SIG_IGN)
        posix.tcsetpgrp(terminal, posix.getpid())
    for number in _signal.SIGTTOU, _signal.SIGPIPE, _signal.SIGXFSZ:
        _signal.signal(number, _signal.SIG_DFL)
    try:
        posix.execv(program, command if program else ["?"])  # which fails, even for an empty name
    except OSError as error:
        print(f"error: cannot run `{command[0]}` in the sandbox: {error.strerror}", file=sys.stderr)
        posix._exit(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE)


def wait_for(child: int, control: _socket.socket) -> int:
    while True:
        pid, status = posix.waitpid(-1, posix.WUNTRACED)  # orphans too
        if pid == child and posix.WIFSTOPPED(status):
            control.send(STOPPED)
        elif pid == child:
            return 128 + posix.WTERMSIG(status) if posix.WIFSIGNALED(status) else posix.WEXITSTATUS(status)


if __name__ == "__main__":
    supervisor, control = (_socket.socket(fileno=int(number)) for number in sys.argv[1:3])
    for channel in supervisor, control:
        posix.set_inheritable(channel.fileno(), False)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # a first process gets only the signals that it handles
    posix.setsid()
    terminal = next(filter(posix.isatty, (0, 1, 2)), None)
    if terminal is not None:
        import fcntl
        import termios

        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    # The network's counters stay readable through these after the sandbox has ended.
    tables = {"snmp", "snmp6"}.intersection(posix.listdir("/proc/net"))
    counters = [posix.open(f"/proc/net/{name}", posix.O_RDONLY) for name in tables]
    hand_over(supervisor, [*map(listener, sys.argv[3].split(",")), *counters])
    control.send(STARTED)
    if not (child := posix.fork()):
        become(sys.argv[4], sys.argv[5:], terminal)
    _thread.start_new_thread(make_sockets, (supervisor,))
    _thread.start_new_thread(pass_signals, (control, child))
    posix._exit(wait_for(child, control))
