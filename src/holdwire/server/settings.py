"""What `holdwire serve` can be told."""

from msgspec import Struct

PORT = 8787


class ServerSettings(Struct, frozen=True):
    url: str = ""  # where it listens
    hosts: frozenset[str] = frozenset()  # names that it answers to, beside `localhost`
    public: bool = False  # it listens beyond loopback
    max_body: int = 16 << 20  # bytes
    max_rate: int = 50_000  # requests a second, for each token
    max_sessions: int = 250_000  # live ones, for each token


DEFAULTS = ServerSettings()
