"""Exit statuses, signals, terminals, servers, and what happens when a part of the sandbox is missing."""

import contextlib
import shutil
import signal
import socket
import sys
import termios
import urllib.request

import psutil
import pytest

from holdwire.doors.sandbox import bubblewrap
from tests.doors.hooks.driver import eventually
from tests.doors.sandbox.machine import ROOT, RUN, SECRET, Shell


def test_streams_arguments_and_statuses_pass_through(machine):
    script = 'cat; printf "%s|" "$@" $(umask) >&2; yes | head -0; exit 7'
    done = machine.holdwire(
        "run", "--", "sh", "-c", script, "sh", "", "--help", "a b", input="in\n", umask=0o027
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, "in\n", "|--help|a b|0027|")
    assert machine.run("kill -KILL $$").returncode == 128 + signal.SIGKILL
    assert machine.holdwire("run", "--", "./a.txt").returncode == 126
    missing = machine.holdwire("run", "--", "a.txt")
    assert missing.returncode == 127 and "cannot run `a.txt`" in missing.stderr
    assert machine.holdwire("run", "--", "").returncode == 127


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_command(machine, number):
    with machine.running(f"trap 'exit 9' {int(number)}; echo up; while :; do sleep 0.05; done") as run:
        run.send_signal(number)
        assert run.wait(30) == 9


def test_outside_processes_cannot_be_seen_signalled_or_traced(anyone):
    with anyone.start("cat") as bystander:
        pid = bystander.pid
        trace = f"import ctypes; exit(ctypes.CDLL(None).ptrace(16, {pid}, 0, 0))"
        attempts = f"kill {pid}", f"cat /proc/{pid}/environ", f"{sys.executable} -c '{trace}'"
        assert anyone.succeeding(*attempts, "grep 'CapEff.*[1-9]' /proc/self/status") == []
        assert (
            anyone.call("sh", "-c", f"{RUN} sh -c 'kill -TERM 0'; echo alive", process_group=0).stdout
            == "alive\n"
        )
        assert bystander.poll() is None


def test_holdwires_own_variables_stay_outside(machine):
    names = "HOLDWIRE_DATABASE_NOTE", "HOLDWIRE_TOKEN", "HOLDWIRE_MODEL_KEY", "MISTRAL_API_KEY"
    machine.variables |= dict.fromkeys(names, SECRET)
    shown = machine.inside("env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null || :")
    assert "HOLDWIRE_" not in shown and SECRET not in shown and "MISTRAL_API_KEY" in shown


def test_nothing_outlives_the_command(machine):
    with machine.running("setsid sleep 100 & echo up; read _") as run:
        inside = psutil.Process(run.pid).children(recursive=True)
        run.communicate("\n")
    assert len(inside) >= 4 and not any(map(psutil.Process.is_running, inside))


def test_the_run_ends_when_the_gate_dies(machine):
    with machine.running("echo up; sleep 100") as run:
        machine.supervisor().kill()
        assert run.wait(30) == 2
        assert "supervisor stopped" in run.stderr.read()
    machine.inside("true")
    assert machine.sh("ls -A") == ".git\na.txt\n"


@pytest.fixture
def shell(anyone):
    with contextlib.ExitStack() as stack:
        yield Shell(anyone, stack)


def test_a_terminal_has_its_size_keys_and_job_control(shell):
    modes = termios.tcgetattr(shell.terminal)
    script = 'trap "stty size" WINCH; stty size </dev/tty; while :; do read a && echo got-$a; done'
    shell.type(f"{RUN} sh -c '{script}'\n", "30 100")
    shell.type("one\n", "got-one")
    termios.tcsetwinsize(shell.keys, (40, 120))
    shell.type("", "40 120")
    shell.type("\x1a", "Stopped")
    assert termios.tcgetattr(shell.terminal) == modes
    shell.type("fg\n", "holdwire run")
    shell.type("two\n", "got-two")
    shell.type("\x03", "outside> ")
    shell.type("echo status-$?\n", "status-130")
    assert termios.tcgetattr(shell.terminal) == modes


def test_a_command_cannot_type_into_the_users_shell(shell, anyone):
    typing = "[fcntl.ioctl(0, termios.TIOCSTI, bytes([key])) for key in b'touch typed\\n']"
    anyone.write("type.py", f"import fcntl, termios\n{typing}\n")
    shell.type(f"{RUN} python type.py; echo ended-$((1+1))\n", "ended-2")
    shell.type("echo then-$((1+2))\n", "then-3")
    assert not (anyone.project / "typed").exists()


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::1"])
def test_a_server_inside_opens_from_outside(machine, address):
    with machine.running(f"exec python -u -m http.server 0 --bind {address}") as run:
        url = f"http://localhost:{run.first.split()[5]}/a.txt"

        def fetched():
            with contextlib.suppress(OSError):
                return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()

        assert eventually(fetched) == b"one\n"


def test_the_machines_own_servers_are_out_of_reach(machine):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"python -c 'import socket; socket.create_connection({server.getsockname()})'"
        assert machine.succeeding(connect.replace("('127.0.0.1'", '("127.0.0.1"')) == []


def test_what_tries_to_go_round_the_gate_is_recorded(machine):
    with socket.socket(type=socket.SOCK_DGRAM) as names:
        names.bind(("127.0.0.1", 0))
        asking = f"for _ in $(seq 100); do echo >/dev/udp/127.0.0.1/{names.getsockname()[1]}; done"
        done = machine.holdwire("run", "--unattended", "--", "bash", "-c", asking)
    assert 1 <= done.stderr.count("found no way out") <= 7


def test_without_bubblewrap_or_namespaces_nothing_runs_and_doctor_says_why(machine):
    def sandbox():
        return next(line for line in machine.holdwire("doctor").stdout.splitlines() if " sandbox " in line)

    assert sandbox().startswith("ok")
    folder = machine.home / "bin"
    refusing = machine.write(folder / "bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    machine.variables["PATH"] = str(folder)
    for mode, cause in (0o644, "apt install bubblewrap"), (0o755, "user namespaces"):
        refusing.chmod(mode)
        done = machine.holdwire("run", "--", shutil.which("touch"), "ran")
        assert done.returncode == 2 and cause in done.stderr
    assert sandbox().startswith("warning") and "No permissions" in sandbox()
    assert not (machine.project / "ran").exists()


def test_where_apparmor_restricts_namespaces_the_advice_is_the_manuals(tmp_path, monkeypatch):
    (tmp_path / "switch").write_text("1\n")
    monkeypatch.setattr(bubblewrap, "_APPARMOR", tmp_path / "switch")
    monkeypatch.setattr(bubblewrap, "require", lambda: "/usr/bin/bwrap")
    _, *commands = bubblewrap.advice().splitlines()
    assert "\n".join(map(str.strip, commands)) in (ROOT / "docs/sandbox.md").read_text()
