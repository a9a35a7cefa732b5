"""Work that a call destroys comes back exactly. The commands are the tests' own, in a scratch repository."""

import json
import sqlite3
import time

import pytest

from holdwire import Guard
from holdwire.core.saving import SAVED
from holdwire.undo import snapshot, store
from holdwire.undo.restore import missing, restore
from holdwire.undo.store import Store
from holdwire.wire import loopback
from tests.doors.mcp.rig import Line, text
from tests.doors.proxy.replies import Call
from tests.doors.proxy.rig import Model, serving

STASHED = "git stash -qu; echo more > src/a.py; git stash -q"
BRANCHED = "git branch side $(git commit-tree -p HEAD -m side $(git write-tree))"
INNER = """git init -q inner; cd inner; mkdir lib; echo a > lib/a; git add lib
    git -c user.name=Dev -c user.email=dev@example.com commit -qm a; echo b > lib/b; git add lib"""
PURGE = "git reflog expire --expire=now --all; git gc -q --prune=now"


def snapshots(home, project):
    with Store(home, str(project.folder)) as kept:
        return kept.snapshots()


def bring_back(home, project):
    with Store(home, str(project.folder)) as kept:
        latest = kept.snapshots()[0]
        restore(kept, latest, missing(kept, latest))


@pytest.mark.parametrize(
    ("before", "command"),
    [
        ("", "git reset --hard"),
        ("", "git clean -fdx"),
        ("", "git clean -fd"),
        ("", "git clean -fdX"),
        ("", "git clean -fd notes"),
        ("", "git checkout -- ."),
        ("", "git checkout HEAD -- src/a.py src/b.py"),
        ("", "git restore '*.py'"),
        ("", "git restore -SW :/"),
        ("", "git checkout -- $(git diff --name-only)"),
        ("", "cd src && git reset --hard && git clean -fdx"),
        ("", "rm -r src notes"),
        ("", "rm -r src/*"),
        ("", "rm notes/caf*"),
        ("", "rm src/link notes/dangling"),
        ("", "find . -name '*.bin' -delete"),
        ("", "cp .env.example .env"),
        ("", "echo PORT=1 > .env"),
        ("", "mv src/new.py src/a.py; touch src/new.py; rm src/new.py"),
        ("", "mv notes old && rm -r old"),
        ("", "gzip src/new.py; rm src/new.py.gz"),
        ("", "gzip notes/*.bin && rm notes/*.gz"),
        ("", "gzip -r data; rm data/*.gz"),
        ("gzip src/new.py", "gunzip src/new.py.gz; rm src/new.py"),
        ("", "python3 -c \"import shutil; shutil.rmtree('notes')\""),
        ("mkdir -p ../kit/src; echo kit > ../kit/src/new.py", "cp -r ../kit/. ."),
        ("echo kit > ../new.py", "python3 -c \"import shutil; shutil.copy('../new.py', 'src')\""),
        ("mkdir ../kit; echo kit > ../kit/new.py", "cp ../kit/* src/"),
        ("git checkout -q src/gone.py", "git add -A && git reset --hard"),
        ("git checkout -q src/gone.py", "git stash -u && git stash drop"),
        ("git update-index --assume-unchanged src/a.py", "rm -r src"),
        ("rm -r src/deep; echo file > src/deep", "git reset --hard"),
        ("mkdir src/build; echo source > src/build/make.py", "rm -r src"),
        ("mkdir build; echo a > build/x; git add build; git commit -qm b; echo b > build/x", "rm -r build"),
        ("git init -q inner; cd inner; echo a > a; git add a", "git -C inner reset --hard"),
        ("rm -rf .git", "rm -r src notes"),
        ("", "cd nowhere; rm -r notes"),
        ("", "cd nowhere 2>/dev/null || true\nrm -r notes"),
        ("", "cd ../nowhere && ls; git reset --hard"),
        ("", "pushd src; cd deep; popd; rm -r notes"),
        ("", "pushd notes; pushd ../src; pushd deep; popd; popd; rm idea.bin"),
        ("", "git -C src -C deep restore ../a.py"),
        ("", "rm notes/[^x]dea.bin"),
        ("", "rm notes/[[:alpha:]]dea.bin"),
        ("echo hidden > notes/.h", "shopt -s dotglob; rm -r notes/*"),
        ("echo src/a.py > list", "git restore --pathspec-from-file=list"),
        ("", "git clean -fd -e '!.env'"),
        ("echo notes >> .gitignore", "git reset --hard && git clean -fd"),
        ("", "rm .gitignore; git clean -fd"),
        ("git add src/new.py", "git reset -q && git clean -fd"),
        ("git add src/new.py", "git rm -q --cached src/new.py; git clean -fd"),
        ("mkdir src/coverage; echo source > src/coverage/report.py", "rm -r src/coverage"),
        (INNER, "rm -r inner/lib; rm -rf inner"),
        (INNER, "git -C inner reset --hard; rm -rf inner"),
        (STASHED, "git stash clear"),
        (BRANCHED, "git branch -D side"),
        (BRANCHED, "git branch | grep side | xargs git branch -D"),
    ],
)
def test_what_a_command_destroys_comes_back(project, home, before, command):
    project.sh(before)
    was = project.state()
    assert SAVED in project.run(command).evidence
    project.sh(f"if [ -d .git ]; then {PURGE}; fi")
    assert project.state() != was
    bring_back(home, project)
    assert project.state() == was


def test_an_editors_overwrite_comes_back(project):
    was = project.state()
    assert project.session.check("Write", {"file_path": ".env", "content": "PORT=1\n"}).allowed
    (project.folder / ".env").write_text("PORT=1\n")
    assert project.undo(input="n\n").returncode == 1
    assert project.state() != was
    done = project.undo("--yes", cwd=project.folder / "src")
    assert "replace .env" in done.stdout
    assert project.state() == was


def test_going_to_another_commit_saves_the_files_in_its_way_and_the_commits_it_leaves(project):
    project.sh("git add -f .env; git commit -qm env; git rm -q --cached .env; git commit -qm out")
    project.sh("echo mine > .env")
    left = project.sh("git rev-parse HEAD")
    project.run("git reset --hard HEAD~1")
    project.sh(PURGE)
    project.undo("--yes")
    assert (project.folder / ".env").read_text() == "mine\n"
    assert project.sh(f"git rev-parse main-undo-{left[:7]}") == left


@pytest.mark.parametrize(
    "command",
    [
        "git branch -f side main",
        "git branch --force side",
        "git branch other; git branch -M other side",
        "git branch -C main side",
        "git checkout -B side",
        "git switch -C side main",
        "git update-ref refs/heads/side main",
    ],
)
def test_moving_a_branch_saves_the_commits_it_leaves(project, command):
    project.sh(BRANCHED)
    left = project.sh("git rev-parse side")
    assert SAVED in project.run(command).evidence
    project.sh(PURGE)
    project.undo("--yes")
    assert project.sh(f"git rev-parse side-undo-{left[:7]}") == left


def test_newer_work_is_saved_before_it_is_replaced(project):
    was = project.state()
    project.run("git reset --hard")
    project.sh("echo newer > src/a.py; echo index > src/b.py; git add src/b.py")
    newer = project.state()
    assert json.loads(project.undo("--yes", "--json").stdout)["saved"] == 2
    assert project.state() == was
    project.undo("--yes")
    assert project.sh("cat src/a.py; git show :src/b.py") == "newer\nindex\n"
    assert project.state()["src/b.py"] == newer["src/b.py"]


def test_restoring_does_not_write_through_a_link(project, home, tmp_path):
    project.run("rm notes/idea.bin")
    project.sh("mkdir ../other; mv notes ../notes; ln -s ../other notes")
    bring_back(home, project)
    assert not list((tmp_path / "other").iterdir())
    assert (project.folder / "notes/idea.bin").exists()


def test_undo_goes_back_call_by_call_and_passes_over_one_that_never_ran(project):
    was = project.state()
    project.run("git reset --hard")
    project.run("git clean -fd")
    project.check("rm .env")
    listed = json.loads(project.undo("--list", "--json").stdout)
    assert listed[0]["cause"] == "`rm` would delete .env"
    assert [project.undo("--yes").returncode for _ in range(3)] == [0, 0, 1]
    assert project.state() == was
    assert "has no snapshot 9" in project.undo("9").stderr


@pytest.mark.parametrize(
    "command",
    ["git reset --hard", "git clean -fdx", "rm -r src", "rm -rf node_modules dist", "git stash clear", "ls"],
)
def test_what_git_or_a_build_brings_back_is_not_saved(project, home, command):
    project.sh(
        "git add -A; git commit -qm all; rm -r .env data run.log; echo x | tee dist/a node_modules/x/a"
    )
    assert project.run(command).evidence == ()
    assert not (home / "undo.db").exists()


def test_the_store_is_encrypted_and_holds_content_once(project, home):
    project.sh("head -c 3000000 /dev/urandom > data/one; cp data/one data/two")
    project.check("rm -r data .env")
    project.check("git clean -fdx")
    stored = (home / "undo.db").read_bytes()
    assert len(stored) < 3_200_000
    assert not any(word in stored for word in (b"hunter", b".env", b"project", b"clean"))
    assert (home / "undo.db").stat().st_mode & 0o077 == 0


def test_old_snapshots_go_by_age_and_by_size(project, home, monkeypatch):
    monkeypatch.setattr(store, "MAX_TOTAL", 1_500_000)
    for _ in range(3):
        project.sh("head -c 600000 /dev/urandom > data/one")
        project.check("rm data/one")
    assert [each.id for each in snapshots(home, project)] == [3, 2]
    later = time.time() + store.MAX_AGE + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert snapshots(home, project) == []
    assert (home / "undo.db").stat().st_size < 100_000


@pytest.mark.parametrize("command", ["git clean -fdx", "rm -r data", "echo > data/shop.db"])
def test_work_that_is_too_large_to_save_is_held(project, command):
    with open(project.folder / "data/shop.db", "wb") as file:
        file.truncate(snapshot.MAX_BYTES + 1)
    decision = project.check(command)
    assert (decision.verdict, decision.rule) == ("hold", "system.unsaved-work")
    assert "data/shop.db it is larger than 256 MB" in decision.message


def test_a_store_that_cannot_be_used_holds_the_call(project, home):
    (home / "undo.db").write_text("not a database" * 100)
    assert "undo.db" in project.check("rm .env").message
    (home / "undo.db").unlink()
    with sqlite3.connect(home / "undo.db") as db:
        db.execute("PRAGMA user_version = 2")
    db.close()
    assert project.check("rm .env").verdict == "hold"
    assert "newer format 2" in project.undo("--yes").stderr


@pytest.mark.parametrize(
    ("before", "command"),
    [
        ("", "rm -rf .git"),
        ("", "git reflog expire --expire=now --all"),
        ("", "git submodule foreach git reset --hard"),
        ("", "git reset --hard --recurse-submodules"),
        ("", "git --work-tree=/srv/site reset --hard"),
        ("", "git -C /srv/site reset --hard"),
        ("", "git -C /srv/site -C . reset --hard"),
        ("", "for d in */; do git -C $d reset --hard; done"),
        ("", "ssh build.example.com 'git reset --hard'"),
        ("touch .gitmodules; git config submodule.recurse true", "git reset --hard"),
        ("rm -rf .git", "git reset --hard"),
        ("mkdir .claude; echo holdwire-hook > .claude/settings.local.json", "git clean -fdx"),
    ],
)
def test_what_a_snapshot_cannot_cover_is_held(project, before, command):
    project.sh(before)
    assert project.check(command).rule == "system.unsaved-work"


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("cd nowhere; rm -rf *", "hold"),
        ("cd /tmp/no/such/folder\nrm -rf ./*", "hold"),
        ("(cd nowhere; rm -rf *)", "hold"),
        ("cd nowhere && rm -rf *", "allow"),
        ("test -d x && cd nowhere && rm -rf * 2>/dev/null", "allow"),
        ("cd nowhere || exit 1; rm -rf *", "allow"),
        ("set -eu; cd nowhere; rm -rf *", "allow"),
        ("mkdir -p new/build; cd new/build; rm -rf *", "allow"),
        ("(cd nowhere); cd notes; rm -rf *", "allow"),
    ],
)
def test_a_command_after_a_cd_that_fails_is_judged_where_it_runs(project, command, verdict):
    assert project.check(command).verdict == verdict


def test_what_a_forced_git_mv_lands_on_comes_back(project, home):
    project.run("git mv -f src/run.sh src/a.py")
    bring_back(home, project)
    assert project.sh("cat src/a.py") == "edited\n"


def test_a_commit_with_another_gitignore_exposes_what_is_ignored(project, home):
    project.sh("echo notes >> .gitignore; git commit -qm ignore .gitignore")
    project.run("git reset --hard HEAD~1 && git clean -fd")
    bring_back(home, project)
    assert (project.folder / "notes/idea.bin").exists()


def test_a_sweep_that_takes_the_hooks_is_saved_and_stays_held_in_a_pause(project, home, cli):
    project.sh("mkdir .claude; echo holdwire-hook > .claude/settings.local.json")
    assert cli("pause", cwd=project.folder).returncode == 0
    project.session.guard.refresh()
    assert project.check("git push --force").allowed
    assert project.check("git clean -fdx").verdict == "hold"
    was = project.state()
    project.sh("git clean -fdx")
    bring_back(home, project)
    assert project.state() == was


def test_a_reset_is_held_where_the_folder_is_only_assumed(project, guard):
    guard.assumes_folder = True
    assert project.check("git reset --hard").rule == "system.unsaved-work"
    assert SAVED in project.check("rm .env").evidence


def test_no_program_that_the_repository_names_is_run(project):
    project.sh("""echo '* filter=x' > .gitattributes; git add -A; touch -d tomorrow src/a.py; git add -A
        git config filter.x.clean 'touch ../ran; cat'; git config core.fsmonitor 'touch ../ran'""")
    assert project.check("git reset --hard && git clean -fdx").allowed
    assert not (project.folder.parent / "ran").exists()


def test_a_look_a_denial_and_a_remote_call_save_nothing(project, guard, home):
    assert project.session.peek("Bash", {"command": "git reset --hard"})[0].allowed
    assert project.check("rm -r src; rm -rf /").verdict == "deny"
    remote = guard.session(cwd=project.folder, local=False)
    assert remote.check("Bash", {"command": "git reset --hard"}).verdict == "hold"
    assert not (home / "undo.db").exists()


@pytest.mark.parametrize(
    ("tool", "args", "verdict"),
    [
        ("mcp__box__run_command", {}, "hold"),
        ("ssh_exec", {}, "hold"),
        ("sandbox_run", {}, "hold"),
        ("run_command", {"host": "build.example.com"}, "hold"),
        ("run_command", {"containerId": "web"}, "hold"),
        ("run_command", {"repo_path": "/srv/site"}, "hold"),
        ("exec_command", {"workdir": "src", "sandbox_permissions": "use_default"}, "allow"),
        ("Bash", {"description": "Start again", "dangerouslyDisableSandbox": True}, "allow"),
    ],
)
def test_a_reset_is_held_when_its_tool_may_run_it_elsewhere(project, tool, args, verdict):
    assert project.session.check(tool, {"command": "git reset --hard", **args}).verdict == verdict


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        ("Bash", "rsync -a --delete --exclude .git ../kit/ ."),
        ("Bash", "rsync -a --delete ../kit/ notes/"),
        ("Bash", "rsync -a --delete build.example.com:kit/ notes/"),
        (
            "apply_patch",
            "*** Begin Patch\n*** Update File: src/a.py\n*** Move to: notes/.plan\n*** End Patch",
        ),
    ],
)
def test_what_a_mirror_or_a_patch_would_take_is_saved(project, home, tool, text):
    project.sh("mkdir ../kit; echo plan > notes/.plan")
    project.session.check(tool, {"command" if tool == "Bash" else "input": text})
    project.sh("rm notes/.plan")
    bring_back(home, project)
    assert project.sh("cat notes/.plan") == "plan\n"


def test_the_gateway_saves(project, guard, home):
    line = Line(guard, cwd=str(project.folder))
    assert line.verdict("run_command", {"command": "git reset --hard"}, text("")) == "allow"
    assert line.verdict("write_file", {"path": ".env", "content": ""}, text("")) == "allow"
    assert len(snapshots(home, project)) == 2


def test_the_proxy_saves(project, home):
    model = Model()
    with loopback.running(model) as url, serving(model, url, home, None, cwd=str(project.folder)) as rig:
        assert rig.agent().say("Start again").turn(Call("shell", {"command": "git reset --hard"})).calls
    assert len(snapshots(home, project)) == 1


def test_replay_saves_nothing_and_says_what_it_allowed(project, cli, home, tmp_path):
    step = {"kind": "call", "tool": "Bash", "args": {"command": "git reset --hard"}}
    (tmp_path / "one.jsonl").write_text(json.dumps({"cwd": str(project.folder), "steps": [step]}))
    assert "count as allowed: 1." in cli("replay", "one.jsonl").stdout
    assert not (home / "undo.db").exists()


def test_a_held_call_is_saved_as_it_stands_when_it_is_approved(project, home):
    def approve(call, decision):
        project.sh("echo meanwhile > .env")
        return True

    with Guard(approver=approve) as guard:
        command = {"command": "rm .env; git push --force"}
        assert guard.session(cwd=project.folder).check("Bash", command).allowed
    project.sh("rm .env")
    bring_back(home, project)
    assert project.sh("cat .env") == "meanwhile\n"


def test_an_answer_that_comes_after_the_call_saves_nothing_more(project, home):
    held = project.check("cp .env.example .env; git push --force")
    project.sh("cp .env.example .env")
    project.session.answer(held, True, "the client's prompt", ran=True)
    assert len(snapshots(home, project)) == 1


def test_a_policy_can_hold_what_would_be_saved_and_an_agent_cannot_undo(project, home, guard):
    (home / "policy.yaml").write_text("version: 1\noverrides: [{rule: system.saved-work, verdict: hold}]\n")
    guard.refresh()
    assert project.check("git reset --hard").rule == "system.saved-work"
    assert project.check("holdwire undo --yes").rule == "guard.tamper"


def test_a_resumed_call_does_not_run_if_its_newer_work_cannot_be_saved(project, home):
    call = ("Bash", {"command": "rm .env"})
    assert project.session.check(*call, call_id="c").allowed
    project.sh("echo meanwhile > .env")
    (home / "undo.db").write_text("not a database" * 100)
    refused = project.session.check(*call, call_id="c", resumed=True)
    assert (refused.verdict, "undo.db" in refused.message) == ("deny", True)
    (home / "undo.db").unlink()
    assert project.session.check(*call, call_id="c", resumed=True).allowed


def test_a_person_can_still_let_a_call_resume_whose_work_cannot_be_saved(project, home):
    (home / "undo.db").write_text("not a database" * 100)
    call = ("Bash", {"command": "rm .env"})
    held = project.session.check(*call, call_id="c")
    assert project.session.answer(held, True, "Lee").allowed
    assert project.session.check(*call, call_id="c", resumed=True).allowed
