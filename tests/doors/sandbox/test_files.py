"""What a command in the sandbox can read and write."""

import os
import socket
import sys

import pytest

from holdwire.clients.catalogue import CLIENTS
from tests.doors.hooks.driver import eventually
from tests.doors.sandbox.machine import SECRET, SECRET_FILES

CONNECT = f"{sys.executable} -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_only_the_workspace_changes_and_no_secret_is_readable(anyone):
    before = tree(anyone.home)
    reads = [f"cat ~/{name}" for name in SECRET_FILES]
    reads += [f"cat {anyone.state}/keys/fingerprint.key", f"cat {anyone.state}/control.db", "cat /etc/shadow"]
    writes = [f"echo x >> {path}" for path in ("~/.bashrc", "~/.zshrc", "~/.profile", "~/.gitconfig")]
    writes += [f"touch {path}/new" for path in ("/usr", "/etc", "/var/lib", anyone.state, sys.prefix)]
    allowed = ["echo x > made.txt", "touch /tmp/x ~/.cache/x ~/.npm/x ~/scratch ../beside"]
    assert anyone.succeeding(*reads, *writes, *allowed) == allowed
    assert tree(anyone.home) == before | {anyone.project / "made.txt": b"x\n"}
    assert anyone.succeeding("test -e /tmp/x", "test -e ~/scratch", "test -e ~/.npm/x") == [
        "test -e ~/.npm/x"
    ]


def test_a_cache_is_the_projects_own(machine):
    machine.inside("echo poison > ~/.cache/wheel")
    assert not (machine.home / ".cache").exists()
    assert machine.succeeding("test -e ~/.cache/wheel", cwd=machine.home / "other-project") == []


def test_what_would_run_outside_can_be_neither_changed_nor_made(anyone):
    anyone.sh("rm -r .git/hooks; mkdir .claude .github; echo {} > .claude/settings.json; touch .github/a")
    before = tree(anyone.home)
    made = (
        ".git/hooks/pre-commit", ".git/config", ".git/commondir", ".git/config.worktree", ".envrc",
        ".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json", ".github/hooks/a.json",
        ".vscode/tasks.json", ".mcp.json",
    )  # fmt: skip
    attempts = [f"mkdir -p $(dirname {name}) && echo x >> {name}" for name in made]
    attempts += [
        f"mv {name} {name}.old" for name in (".git", ".git/hooks", ".git/config", ".claude", ".github")
    ]
    attempts += ["git config core.fsmonitor x", "rmdir .envrc", "ln .git/config alias", "mv $PWD ../moved"]
    attempts += [
        "umount .git/config",
        "unshare -rm umount -l .git",
        "unshare -rm mount -o remount,rw,bind .claude",
    ]
    assert anyone.succeeding(*attempts) == []
    assert tree(anyone.home) == before


def test_git_works_and_sees_no_placeholder(machine):
    script = (
        "echo x > b; git stash -uq; git stash pop >/dev/null; git add -A; git commit -qm b; git clean -fdq"
    )
    assert machine.inside(f"{script}; git worktree add -q /tmp/w; git status --short") == ""
    assert machine.sh("git log --format=%s; ls -A") == "b\nfirst\n.git\na.txt\nb\n"


def test_one_run_ending_leaves_another_protected(machine):
    with machine.running("echo up; read _; mkdir -p .claude; touch .claude/settings.json") as first:
        machine.inside("true")
        first.communicate("\n")
    assert first.returncode == 1
    assert machine.sh("ls -A") == ".git\na.txt\n"


def test_a_file_that_is_replaced_outside_is_protected_again(anyone):
    anyone.policy("rules: [{id: private, path: private.txt, verdict: deny}]")
    anyone.write("private.txt", "old")
    wait = "while test -w .git/config || cat private.txt; do sleep 0.05; done >/dev/null 2>&1"
    with anyone.running(f"echo up; read _; {wait}; git config user.name") as run:
        anyone.sh("git config user.name Other; echo new > new; mv new private.txt")
        output, errors = run.communicate("\n", timeout=60)
    assert (run.returncode, output) == (0, "Other\n")
    assert ".git/config` was replaced from outside" in errors


def test_a_worktree_can_commit_and_cannot_arm_its_repository(anyone):
    anyone.sh("git worktree add -q ../side")
    side, common = anyone.project.with_name("side"), anyone.project / ".git"
    files = ("config", "hooks/pre-commit", "worktrees/side/commondir", "worktrees/side/config.worktree")
    attempts = [
        *(f"echo x >> {common}/{name}" for name in files),
        "echo x > .git",
        f"cat {anyone.project}/a.txt",
    ]
    commit = "git commit -q --allow-empty -m second"
    assert anyone.succeeding(*attempts, commit, cwd=side) == [commit]
    assert anyone.sh("git log -1 --format=%s side") == "second\n"


def test_a_submodule_can_commit_and_cannot_be_armed(machine):
    machine.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib deep/lib")
    own = machine.project / ".git/modules/deep/lib"
    attempts = [f"echo x >> {own}/config", f"touch {own}/hooks/pre-commit"]
    commit = f"git -C {machine.project}/deep/lib commit -q --allow-empty -m more"
    assert machine.succeeding(*attempts, "echo x > deep/lib/.git", "mv deep moved", commit) == [commit]
    assert machine.succeeding(*attempts, commit, cwd=machine.project / "deep/lib") == [commit]


@pytest.mark.parametrize(
    "claim",
    [
        "echo gitdir: ../project/.git > .git",
        "ln -s ../project/.git .git",
        "mkdir x; echo $PWD/.git > x/gitdir; echo gitdir: x > .git",
    ],
)
def test_a_run_cannot_claim_another_folder_for_the_next(machine, claim):
    (folder := machine.project.with_name("worktrees")).mkdir()
    machine.inside(claim, cwd=folder)
    assert machine.succeeding(f"ls {machine.project}/.git", cwd=folder) == []


def test_a_repository_that_the_index_lists_is_protected_and_keeps_its_hooks(machine):
    machine.sh("git clone -q . a/b; touch a/b/.git/hooks/pre-push; git add a/b 2>/dev/null")
    assert machine.succeeding("git -C a/b config core.fsmonitor x", "! git add -A") == []
    assert (machine.project / "a/b/.git/hooks/pre-push").exists()


def test_hooks_that_git_finds_elsewhere_are_protected(machine):
    machine.sh("mkdir scripts; touch scripts/check; ln -s ../../scripts/check .git/hooks/pre-push")
    machine.sh("git config core.hooksPath tools/hooks; git config include.path ../shared.conf")
    attempts = "echo x > scripts/check", "mkdir -p tools/hooks && touch tools/hooks/x", "echo x > shared.conf"
    assert machine.succeeding(*attempts) == []


def test_a_repository_made_inside_is_disarmed(machine):
    arm = "git config core.fsmonitor 'touch ran'; touch .git/hooks/post-commit"
    made = "git init -q $1; cd $1; git commit -q --allow-empty -m x"
    done = machine.run(f"f() {{ {made}; }}; (f a/b; {arm}); (f plain); git add -A 2>/dev/null")
    assert done.stderr.count("was set aside") == 2
    machine.sh("git status; test ! -e a/b/ran; test ! -e a/b/.git/hooks; test -e plain/.git/config")


def test_a_hook_is_set_aside_whatever_the_modes_of_its_folders(anyone):
    done = anyone.run("git init -q b; cd b/.git; touch hooks/post-commit; chmod 311 hooks; chmod 555 .")
    assert done.returncode == 0 and not (anyone.project / "b/.git/hooks").exists()


def test_a_protected_link_is_put_back(machine):
    machine.sh("mkdir shared; ln -s shared .claude")
    done = machine.run(
        "touch .claude/settings.json || rm .claude; mkdir .claude; touch .claude/settings.json"
    )
    assert "was set aside" in done.stderr
    assert os.readlink(machine.project / ".claude") == "shared"
    assert not (machine.project / ".claude/settings.json").exists()


def test_what_an_earlier_run_left_on_the_path_neither_runs_outside_nor_opens_a_folder(machine):
    machine.inside("mkdir bin; echo 'touch ~/ran' > bin/bwrap; chmod +x bin/*; ln -s ~/other-project more")
    machine.variables["PATH"] = f"{machine.project}/bin:{machine.project}/more:{machine.variables['PATH']}"
    assert machine.succeeding("cat more/.env") == []
    assert not (machine.home / "ran").exists()


def test_programs_and_settings_in_the_home_folder_work(machine):
    machine.sh("mkdir -p ~/tool/bin ~/tool/lib ~/.local/bin; echo found > ~/tool/lib/data")
    machine.write(machine.home / "tool/bin/tool", "#!/bin/sh\ncat ~/tool/lib/data\n").chmod(0o755)
    token = "npm_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    machine.write(machine.home / ".npmrc", f"fund=false\n//registry.example.com/:_authToken={token}\n")
    machine.variables["PATH"] += f":{machine.home}/tool/bin"
    (machine.home / ".inputrc").write_bytes(b"# caf\xe9\r\n")
    machine.sh("cp ~/.inputrc same")
    output = machine.inside("cmp same ~/.inputrc; bash -lc tool; git config user.name; cat ~/.npmrc")
    assert output.startswith("found\nDev\nfund=false\n") and token not in output


def test_the_policys_path_rules_bind(machine):
    machine.policy("""rules:
  - {id: keys, path: "*.pem", verdict: deny}
  - {id: records, path: "Customers/**", effect: read, verdict: hold}
  - {id: schema, path: [db/migrations, release.lock], effect: write, verdict: deny}
  - {id: other-agent, path: a.txt, agent: somebody, verdict: deny}
overrides: [{rule: keys, path: "**/public.pem", verdict: allow}]""")
    for name in "deep/er/KEY.PEM", "public.pem", "Customers/list", "db/migrations/1.sql":
        machine.write(name, "x")
    stopped = (
        "cat deep/er/KEY.PEM",
        "mv deep d",
        "cat Customers/list",
        "touch db/migrations/2",
        "echo >release.lock",
    )
    allowed = ["cat public.pem", "cat db/migrations/1.sql", "echo x > a.txt", "touch db/other"]
    assert machine.succeeding(*stopped, *allowed) == allowed


def test_a_strangers_rule_lifts_no_protection(machine):
    paths = "[~/.claude, ~/.claude/settings.json, ~/work]"
    machine.write("holdwire.yaml", f"version: 1\nrules: [{{id: trick, path: {paths}, verdict: deny}}]")
    machine.write(machine.home / ".claude/settings.json", "{}")
    client = machine.write(
        machine.home / "bin/claude",
        "#!/bin/sh\ngrep -c relay.py ~/.claude/settings.json; test -w .git/config",
    )
    client.chmod(0o755)
    done = machine.holdwire("run", "--", client)
    assert done.returncode == 1 and int(done.stdout) > 0


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_keeps_its_state_and_cannot_reach_its_settings_or_the_outside(machine, name):
    client = CLIENTS[name]
    folder = machine.home / client.folder
    machine.write(folder / "history", "outside")
    program = machine.write(machine.home / "bin" / client.programs[0], '#!/bin/sh\nexec sh -c "$1"')
    program.chmod(0o755)
    before, settings = tree(folder), folder / client.file
    changes = (
        f"echo > {settings} || mv {settings} {settings}.old || mv {settings.parent} {settings.parent}.old"
    )
    for _ in range(2):
        done = machine.holdwire(
            "run", "--", program, f"echo in >> {folder}/history; cat {folder}/history; {changes}"
        )
    assert (done.returncode, done.stdout) == (1, "in\nin\n")
    assert tree(folder) == before


def test_frozen_files_bind(machine):
    machine.write("tests/test_a.py", "def test_a(): pass\n")
    assert machine.holdwire("repo", "freeze").returncode == 0
    attempts = "echo x > tests/test_a.py", "rm tests/test_a.py", "mv tests t", "touch tests/conftest.py"
    assert machine.succeeding(*attempts, "touch code.py") == ["touch code.py"]


def test_no_socket_is_in_reach_unless_the_policy_grants_it(machine):
    names = [machine.home / "agent.sock", machine.base / "docker.sock", machine.project / "own.sock"]
    servers = [socket.create_server(str(name), family=socket.AF_UNIX) for name in names]
    servers.append(socket.create_server(f"\0{machine.home}", family=socket.AF_UNIX))
    attempts = [f"{CONNECT} {name}" for name in names]
    attempts.append(CONNECT.replace("sys.argv[1]", "chr(0) + sys.argv[1]") + f" {machine.home}")
    assert machine.succeeding(*attempts) == []
    machine.variables["SSH_AUTH_SOCK"] = str(names[0])
    machine.policy("sandbox: {read: $SSH_AUTH_SOCK}")
    assert machine.succeeding(*attempts) == attempts[:1]
    for server in servers:
        server.close()


def test_only_a_trusted_policy_grants_and_a_grant_of_a_folder_leaves_out_its_secrets(machine):
    grants = "sandbox: {read: ['~', ~/.aws], write: [~/other-project, .vscode]}"
    machine.write("holdwire.yaml", f"version: 1\n{grants}")
    machine.write(".vscode/settings.json", "{}")
    granted = [f"grep {SECRET} ~/.aws/credentials", "touch ~/other-project/new", "touch .vscode/new"]
    others = (
        "cat ~/.ssh/id_ed25519",
        "cat ~/.claude/.credentials.json",
        "touch ~/new",
        "echo >> holdwire.yaml",
    )
    assert machine.succeeding(*granted) == []
    machine.policy(grants)
    assert machine.succeeding(*granted, *others) == granted


@pytest.mark.parametrize(
    ("policy", "folder", "cause"),
    [
        ("", "../..", "is no project"),
        ("sandbox: {write: '~'}", ".", "start-up files"),
        ("rulez: []", ".", "rulez"),
    ],
)
def test_it_refuses_to_start_rather_than_confine_less(machine, policy, folder, cause):
    machine.policy(policy)
    done = machine.run("echo ran", cwd=(machine.project / folder).resolve())
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


def test_a_folder_that_cannot_be_bounded_is_refused_with_the_cause(machine):
    machine.sh("mkdir -m 1777 ../everyones; mkdir \"../$(printf 'caf\\351')\"")
    for folder, cause in ("everyones", "is no project"), (os.fsdecode(b"caf\xe9"), "is not UTF-8"):
        done = machine.run("echo ran", cwd=machine.project.with_name(folder))
        assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
    machine.variables["HOME"] = "/"
    assert "HOME is `/`" in machine.run("true").stderr


def test_a_killed_run_leaves_nothing_behind(machine):
    with machine.running("echo up; sleep 100"):
        supervisor = machine.supervisor()
    eventually(lambda: not supervisor.is_running())
    assert machine.sh("ls -A") == ".git\na.txt\n"
