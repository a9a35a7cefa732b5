"""The variables and files that lead the programs inside to the gate."""

import shlex
from pathlib import Path

from holdwire.analysis.traffic import Network
from holdwire.analysis.traffic.request import Request

# In order: OpenSSL, and so Python, uv, Go and Ruby; then programs that have a variable of their own.
CA_VARIABLES = """
    SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS
    npm_config_cafile NPM_CONFIG_CAFILE CARGO_HTTP_CAINFO CODEX_CA_CERTIFICATE DENO_CERT AWS_CA_BUNDLE
    NIX_SSL_CERT_FILE CONDA_SSL_VERIFY HTTPLIB2_CA_CERTS CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE
""".split()  # noqa: SIM905 (a list of this length is easier to read as words)
_PROXY_VARIABLES = """
    http_proxy https_proxy all_proxy npm_config_proxy npm_config_https_proxy pip_proxy cargo_http_proxy
    yarn_http_proxy yarn_https_proxy
""".split()  # noqa: SIM905
_OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
# For ssh's `ProxyCommand`. It needs no program that a small image may lack, such as `nc`.
_CONNECT = r"""exec 3<>/dev/tcp/127.0.0.1/%d || exit
printf 'CONNECT %%s:%%s HTTP/1.1\r\nUpgrade: ssh\r\n\r\n' "$1" "$2" >&3
read -r _ status _ <&3
while read -r line <&3 && [ "$line" != $'\r' ]; do :; done
[ "$status" = 200 ] || { cat <&3 >&2; exit 1; }
exec 4<&0
cat <&4 >&3 2>/dev/null &
exec cat <&3
"""


def prepare(environ: dict[str, str], network: Network, folder: Path, port: int, ca: bytes) -> dict[str, str]:
    """Write the files, and return the whole environment."""
    (folder / "ca.pem").write_bytes(ca)
    (folder / "connect").write_text(_CONNECT % port)
    inside = environ | dict.fromkeys(CA_VARIABLES, str(folder / "ca.pem")) | {"NODE_USE_ENV_PROXY": "1"}
    proxies = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}")
    for name, value in (proxies | {"no_proxy": _OWN_LOOPBACK, "npm_config_noproxy": _OWN_LOOPBACK}).items():
        inside[name] = inside[name.upper()] = value
    command = shlex.quote(f"ProxyCommand=bash {shlex.quote(str(folder / 'connect'))} %h %p")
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


def without_proxies(environ: dict[str, str]) -> dict[str, str]:
    """The user's proxy, and its password, are for the gate alone."""
    return {name: value for name, value in environ.items() if not name.lower().endswith("_proxy")}
