"""The folder that holds all of Holdwire's state, whose it is, and safe ways to write files."""

import contextlib
import errno
import os
import pwd
import shlex
import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from holdwire.errors import HoldwireError

KEY_BYTES = 32
_SCRATCH = "holdwire-", ".scratch"  # how the name of a scratch folder starts and ends
REPLICA = "replica"  # the file that marks a home whose state is in a shared database
SERVER_LOCK = "server.lock"
MODEL_FILE = "keys/model.json"  # among the keys, as it holds one
# Every guard writes these. The first that exists shows whose the home is.
_STATE = (
    "keys", "control.db", "control.db-wal", "control.db-shm", "control.signal", "expected", "ledger-heads",
    "ledger-heads/heads.json", "sessions-begun",
)  # fmt: skip


def locate(path: str | os.PathLike[str] | None = None, *, only_reading: bool = False) -> Path:
    """Where the home is, whether or not it exists yet. Refuses one that this user must not write to."""
    if chosen := path or os.environ.get("HOLDWIRE_HOME"):
        home = Path(chosen).expanduser().absolute()
    else:
        import platformdirs

        home = platformdirs.user_data_path("holdwire", appauthor=False)
    if (status := _status(home)) and stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IWOTH:
        home = _private_part(home)
    if not only_reading:
        (_require_access if os.geteuid() else _require_roots_own)(home)
    return home


def open_home(path: str | os.PathLike[str] | None = None) -> Path:
    """The home, made owner-only if it is new. A folder that exists keeps its mode."""
    home = locate(path)
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(home, str(error.strerror), "set HOLDWIRE_HOME to a folder that you own") from error
    return locate(home)  # again, as somebody else may have made it first


def _private_part(shared: Path) -> Path:
    """In a folder such as /tmp anyone could plant a policy or a key, so the home is a folder inside it."""
    for name in "policy.yaml", "enrolment.json", "control.db":
        if os.path.lexists(shared / name):  # to pass it over would lift its stops
            help = f"if `{name}` is yours, run `chmod o-w {shlex.quote(str(shared))}`"
            raise _unusable(shared, f"it holds `{name}`, and every user can write there", help)
    home = shared / f"holdwire-{os.geteuid()}"
    with contextlib.suppress(OSError):
        home.mkdir(mode=0o700)  # at once, so that what is checked is what gets used
    if (status := _status(home, follow=False)) and status.st_uid != os.geteuid():
        raise _unusable(home, f"it belongs to {_user(status.st_uid)}", "set HOLDWIRE_HOME to another folder")
    return home


def _require_roots_own(home: Path) -> None:
    """What root wrote in a user's home, that user could no longer read."""
    if status := next(filter(None, (_status(home / name) for name in (*_STATE, ""))), None):
        owner = status.st_uid
    else:  # sudo can keep HOME, and so lead root to where the user's home is yet to be made
        above = next(filter(None, map(_status, home.parents))).st_uid
        owner = above if str(above) == os.environ.get("SUDO_UID") else 0
    if owner:
        raise _unusable(
            home,
            f"it belongs to {_user(owner)}, whom root's files would lock out",
            f"run this as that user, with `sudo -u {shlex.quote(_user(owner))}`, or give root its own home",
        )


def _require_access(home: Path) -> None:
    for path in (home / name for name in ("", *_STATE)):
        status = _status(path)
        is_foreign = status is not None and status.st_uid != os.geteuid()
        if is_foreign and not os.access(path, os.R_OK | os.W_OK, effective_ids=True):
            raise _unusable(home, f"permission denied for `{path}`", _hand_back(path, home))


def _status(path: Path, *, follow: bool = True) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow)
    except OSError:
        return None


def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # a container's user may have no name
        return f"#{uid}"


def _unusable(home: Path, cause: str, help: str) -> HoldwireError:
    return HoldwireError(f"cannot use `{home}` as Holdwire's home: {cause}", help)


def _hand_back(path: Path, whole: Path | None = None) -> str:
    """Advice on a file that may not be used, or on the folder that it could not be made in."""
    found, status = next((each, status) for each in (path, *path.parents) if (status := _status(each)))
    if status.st_uid == os.geteuid():
        return f"make `{found}` writable again"
    command = f"sudo chown -R {os.geteuid()} {shlex.quote(str(whole or found))}"
    return f"it belongs to the user {_user(status.st_uid)}; if this home is yours, run `{command}`"


def advice(error: OSError) -> str:
    """What to do about a file of the home that cannot be written."""
    if isinstance(error, PermissionError) and isinstance(error.filename, str | Path):
        return _hand_back(Path(error.filename))
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return "raise the limit on open files"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "make room on that disk"
    return "make the folder writable again"


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A home that lasts for one block, for calls that are only tried and must not touch real agents."""
    with tempfile.TemporaryDirectory(_SCRATCH[1], _SCRATCH[0], ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def database_url(home: Path) -> str:
    """The database that this home shares with other replicas, if any. A scratch home shares nothing."""
    url = os.environ.get("HOLDWIRE_DATABASE_URL", "").strip()
    if url and any(part.startswith(_SCRATCH[0]) and part.endswith(_SCRATCH[1]) for part in home.parts):
        return ""
    return url


def open_private(path: str | Path, flags: int = 0) -> int:
    """A descriptor to read and write a file, which is made owner-only with its folder if need be."""
    flags |= os.O_RDWR | os.O_CREAT
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        Path(path).parent.mkdir(mode=0o700, exist_ok=True)
        return os.open(path, flags, 0o600)


@contextlib.contextmanager
def _staged(path: str | Path, data: bytes | Iterable[bytes], durable: bool) -> Iterator[str]:
    folder, name = os.path.split(path)
    staged = os.path.join(folder, f".{name}.{os.urandom(6).hex()}.tmp")
    if not os.access(folder or ".", os.F_OK):
        os.makedirs(folder, 0o700, exist_ok=True)
    try:
        with open(open_private(staged, os.O_EXCL), "wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            if durable:
                file.flush()
                os.fsync(file)
        yield staged
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(staged)


def write_atomic(
    path: Path, data: bytes | Iterable[bytes], mode: int = 0o600, *, durable: bool = True
) -> None:
    """Replace a file whole or not at all. An existing file keeps its mode, and a symlink stays one."""
    path = path.resolve()
    with contextlib.suppress(FileNotFoundError):
        mode = path.stat().st_mode & 0o7777
    with _staged(path, data, durable) as staged:
        os.chmod(staged, mode)
        os.replace(staged, path)


def write_once(path: str | Path, data: bytes, *, durable: bool = True) -> None:
    """Make a file whole, unless it is there already. A power cut may empty one that is not `durable`."""
    with _staged(path, data, durable) as staged, contextlib.suppress(FileExistsError):
        os.link(staged, path)


def expect(path: Path, *, expected: bool = True) -> None:
    """Note that a file of the home exists, so that its absence will not be taken for a fresh start."""
    if expected:
        os.close(open_private(witness(path)))
    else:
        Path(witness(path)).unlink(missing_ok=True)


def is_lost(path: str | Path) -> bool:
    # In this order, as the witness is made last. It is quick, since a check may ask.
    return os.access(witness(path), os.F_OK) and not os.access(path, os.F_OK)


def witness(path: str | Path) -> str:
    folder, _, name = os.fspath(path).rpartition("/")
    return f"{folder}/expected/{name}"


def key(home: Path, name: str) -> bytes:
    """The random key `keys/NAME.key`. Of several processes that race to make it, all get the same one."""
    path = home / "keys" / f"{name}.key"
    if not path.exists():
        write_once(path, os.urandom(KEY_BYTES))
    material = path.read_bytes()
    if len(material) != KEY_BYTES:
        raise HoldwireError(f"the key `{path}` is damaged", help="restore it from a backup")
    return material
