"""The owner-only folder that holds all of Holdwire's state, and safe ways to write files."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from holdwire.errors import HoldwireError

KEY_BYTES = 32


def locate() -> Path:
    """Where the home is, whether or not it exists yet."""
    if chosen := os.environ.get("HOLDWIRE_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("holdwire", appauthor=False)


def open_home(path: str | os.PathLike[str] | None = None) -> Path:
    """The home, created if need be and readable by its owner only."""
    home = Path(path).expanduser().absolute() if path else locate()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.stat().st_mode & 0o077:
            home.chmod(0o700)
    except OSError as error:
        raise HoldwireError(
            f"cannot use `{home}` as Holdwire's home: {error.strerror}",
            help="set HOLDWIRE_HOME to a folder that you own",
        ) from error
    return home


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A home that lasts for one block, for calls that are only tried and must not touch real agents."""
    with tempfile.TemporaryDirectory(prefix="holdwire-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def open_private(path: str | Path, flags: int = 0) -> int:
    """A descriptor to read and write a file, which is made owner-only with its folder if need be."""
    flags |= os.O_RDWR | os.O_CREAT
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        Path(path).parent.mkdir(mode=0o700, exist_ok=True)
        return os.open(path, flags, 0o600)


@contextlib.contextmanager
def _staged(path: str | Path, data: bytes | Iterable[bytes], durable: bool = True) -> Iterator[str]:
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


def write_atomic(path: Path, data: bytes | Iterable[bytes], mode: int = 0o600) -> None:
    """Replace a file whole or not at all. An existing file keeps its mode, and a symlink stays one."""
    path = path.resolve()
    with contextlib.suppress(FileNotFoundError):
        mode = path.stat().st_mode & 0o7777
    with _staged(path, data) as staged:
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
