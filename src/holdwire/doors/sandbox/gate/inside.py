"""The variables and files that lead the programs inside to the gate."""

import shlex
from pathlib import Path

from holdwire.analysis.traffic import Network
from holdwire.analysis.traffic.request import TABLE, Request

_OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
_CONNECT = Path(__file__).with_name("connect.sh")


def prepare(environ: dict[str, str], network: Network, folder: Path, port: int, ca: bytes) -> dict[str, str]:
    """Write the authority's certificate, and return the whole environment."""
    (folder / "ca.pem").write_bytes(ca)
    inside = environ | dict.fromkeys(TABLE["authority_variables"], str(folder / "ca.pem"))
    inside["NODE_USE_ENV_PROXY"] = "1"
    proxies = dict.fromkeys(TABLE["proxy_variables"], f"http://127.0.0.1:{port}")
    for name, value in (proxies | {"no_proxy": _OWN_LOOPBACK, "npm_config_noproxy": _OWN_LOOPBACK}).items():
        inside[name] = inside[name.upper()] = value
    command = shlex.quote(f"ProxyCommand=bash {shlex.quote(str(_CONNECT))} %h %p {port}")
    inside["GIT_SSH_COMMAND"] = f"{environ.get('GIT_SSH_COMMAND') or 'ssh'} -o {command}"
    count = environ.get("GIT_CONFIG_COUNT", "")
    for number, (key, value) in enumerate(_git_settings(network), int(count) if count.isdecimal() else 0):
        inside |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        inside["GIT_CONFIG_COUNT"] = str(number + 1)
    return inside


def _git_settings(network: Network) -> list[tuple[str, str]]:
    """Where there is a token for a remote's host, git logs in with its stand-in, also in place of SSH."""
    settings = []
    for host in dict.fromkeys(remote.host for remote in network.remotes):
        for credential in network.credentials.of(Request("GET", "https", host, 443))[:1]:
            password = shlex.quote(f"password={credential.stand_in.decode(errors='replace')}")
            settings += [
                (f"credential.https://{host}.helper", ""),  # which drops the helpers that cannot work inside
                (f"credential.https://{host}.helper", f"!echo username=x-access-token; echo {password}; :"),
                (f"url.https://{host}/.insteadOf", f"git@{host}:"),
                (f"url.https://{host}/.insteadOf", f"ssh://git@{host}/"),
            ]
    return settings
