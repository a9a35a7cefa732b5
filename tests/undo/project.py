"""A scratch repository with every kind of unsaved work."""

import os
import subprocess

SETUP = r"""
git init -q -b main; git config user.name Dev; git config user.email dev@example.com
mkdir -p src/deep build-notes; printf '.env\ndata/\ndist/\nnode_modules/\n*.log\n' > .gitignore
echo one > src/a.py; echo two > src/b.py; echo three > src/deep/c.py; echo gone > src/gone.py
echo PORT= > .env.example; echo run > src/run.sh; chmod 755 src/run.sh; ln -s a.py src/link
git add .; git commit -qm first
echo edited > src/a.py; chmod 640 src/a.py; rm src/gone.py; ln -sf b.py src/link
echo staged > src/b.py; git add src/b.py; echo later > src/b.py
mkdir -p notes/empty data dist node_modules/x; chmod 750 notes; printf 'a\r\n\0\377' > notes/idea.bin
ln -s /nowhere notes/dangling; echo odd > "$(printf 'notes/caf\351 [1]')"; echo new > src/new.py
echo PASSWORD=fake-hunter-2x > .env; chmod 600 .env; echo rows > data/shop.db; echo trace > run.log
"""


def sh(folder, script, options=("-ec",)):
    done = subprocess.run(["bash", *options, script], cwd=folder, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stderr
    return done.stdout


def state(folder):
    """Every path's mode and content, and git's index, stashes and branches."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", "dist", "node_modules")]
        for path in (folder / parent / name for name in (*folders, *files)):
            content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(folder))] = path.lstat().st_mode, content
    if (folder / ".git").exists():
        found[".git"] = sh(folder, "git ls-files -s; git stash list --format='%H %gs'; git branch -v")
    return found


class Project:
    def __init__(self, folder, guard, cli):
        folder.mkdir()
        sh(folder, SETUP)
        self.folder, self.session, self._cli = folder, guard.session(cwd=folder), cli

    def sh(self, script):
        return sh(self.folder, script)

    def state(self):
        return state(self.folder)

    def check(self, command):
        return self.session.check("Bash", {"command": command})

    def run(self, command):
        decision = self.check(command)
        assert decision.allowed, decision.message
        sh(self.folder, command, ["-c"])  # as an agent runs it, going on after a failure
        return decision

    def undo(self, *options, **more):
        return self._cli("undo", *options, **{"cwd": self.folder, **more})
