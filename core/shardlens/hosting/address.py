"""Where a browser finds the app: on loopback, and perhaps under a path on a proxy."""

import ipaddress
import json
import os
import re
import socket
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from urllib.parse import SplitResult, quote, unquote, urlsplit

from shardlens.errors import ShardlensError

_VARIABLE = "SHARDLENS_APP_ADDRESS"  # from the command to app.py, which takes no arguments
_USUAL_PORTS = range(8501, 8601)  # from Streamlit's own
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_NO_HOST = ("null", "0.0.0.0", "::")  # the Origin of a sandboxed page, and every interface
_HOST_NAME = re.compile(r"([\w-]+\.)*(?!\d+$)[\w-]+", re.ASCII)
_PUNCTUATION = "~@:+,=-"  # which browsers and proxies leave as it is, and a cookie's path can hold
_SEGMENT = re.compile(rf"([\w.{_PUNCTUATION}]|%[0-9A-Fa-f]{{2}})+")
_STREAMLIT_FOLDERS = ("static", "media", "_stcore")
# The paths of jupyter-server-proxy and Open OnDemand say where the proxy connects to.
_TARGET = re.compile(r"/(proxy|proxy/absolute|r?node/(?P<node>[^/]+))/(?P<port>[0-9]+)$")


@dataclass(frozen=True)
class Address:
    port: int
    base_path: str  # as in a URL, with no slash at its end; empty for the root
    proxies: Sequence[str]  # each a scheme and a host, such as https://hub.example.org

    def publish(self) -> None:
        os.environ[_VARIABLE] = json.dumps(asdict(self))

    @staticmethod
    def published() -> "Address | None":
        """None under plain `streamlit run`."""
        return Address(**json.loads(os.environ[_VARIABLE])) if _VARIABLE in os.environ else None

    @property
    def node(self) -> str:
        """The name by which Open OnDemand calls this machine, and which it sends as the Host."""
        target = _TARGET.search(self.base_path)
        return (target["node"] or "") if target and self.proxies else ""

    @property
    def host_names(self) -> set[str]:
        return {*_LOOPBACK, *map(host_name, (*self.proxies, self.node))} - {""}

    def urls(self, query: str) -> list[str]:
        """The one on loopback comes first."""
        origins = (f"http://127.0.0.1:{self.port}", *self.proxies)
        return [f"{origin}{self.base_path}/?{query}".removesuffix("?") for origin in origins]

    def hints(self) -> Iterator[str]:
        port, target = self.port, _TARGET.search(self.base_path)
        if not self.proxies:
            tunnel = f"ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}"
            yield f"Over SSH, first run this on your own machine: {tunnel}"
            if self.base_path:
                yield "Behind a proxy, also give the host in your browser's address bar as --allow-host."
        else:
            yield "The first URL is for a browser on this machine. Through a proxy, open the one with its name."
            if not self.base_path:
                yield "If the proxy puts the app under a path, also give that as --base-path."
        if target and self.node:
            listen = f"TCP-LISTEN:{target['port']},bind={self.node},fork,reuseaddr"
            yield f"Open OnDemand cannot reach loopback, so also run this here: socat {listen} TCP:127.0.0.1:{port}"
        elif target and int(target["port"]) != port:
            yield f"The base path names port {target['port']}, but the app is on {port}."


def _split(text: str) -> SplitResult:
    return urlsplit(text if re.match(r"(\w+:)?//", text) else f"//{text}")


def host_name(text: str) -> str:
    """Of a URL, an Origin or a Host, in lower case and without the port. Empty if it holds none."""
    try:
        parts = _split(text)
        name = (parts.hostname or "").removesuffix(".").encode("idna").decode()
        if parts.username is not None or parts.port == 0 or name in _NO_HOST:
            return ""
        return name if _HOST_NAME.fullmatch(name) else str(ipaddress.ip_address(name))
    except ValueError:
        return ""


def _proxy(text: str) -> str:
    if not (name := host_name(text)) or (parts := _split(text)).scheme not in ("", "http", "https"):
        raise ShardlensError(
            f"--allow-host {text!r} is not the name or the URL of one host.",
            "Give what your browser's address bar shows, such as hub.example.org. "
            "Repeat the flag for each host: there are no wildcards.",
        )
    scheme = parts.scheme or ("http" if name in _LOOPBACK or parts.port == 80 else "https")
    return f"{scheme}://{f'[{name}]' if ':' in name else name}{f':{parts.port}' if parts.port else ''}"


def _base_path(text: str) -> str:
    if "://" in text:
        raise ShardlensError(
            f"--base-path {text!r} is a URL.", "Give only its path here, and its host as --allow-host."
        )
    segments = [segment for segment in text.strip().split("/") if segment]
    for segment in segments:
        if not _SEGMENT.fullmatch(segment) or unquote(segment) in (".", ".."):
            raise ShardlensError(
                f"--base-path {text!r} cannot hold {segment!r}.",
                "Give the path as it is in the browser's address bar, such as /user/NAME/proxy/8501, "
                "with nothing from a ? on, and %20 for a space.",
            )
    if segments and segments[0] in _STREAMLIT_FOLDERS:
        raise ShardlensError(f"--base-path cannot begin with /{segments[0]}, which the app uses.", "Choose another.")
    return "".join(f"/{quote(segment, safe='%' + _PUNCTUATION)}" for segment in segments)


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else _USUAL_PORTS:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except (OSError, OverflowError):
                continue
            return port
    raise ShardlensError(f"Port {wanted or '8501 to 8600'} is taken or not allowed.", "Choose another with --port.")


def choose_address(port: int | None, base_path: str | None, hosts: Sequence[str]) -> Address:
    """From what was typed. A pasted URL gives the base path only if that leads to a port, unlike /user/NAME/lab."""
    hosts = [host.strip() for host in hosts]
    proxies = tuple(dict.fromkeys(map(_proxy, hosts)))
    if base_path is None:
        base_path = next(filter(_TARGET.search, (_split(host).path.rstrip("/") for host in hosts)), "")
    base_path = _base_path(base_path)
    # On any other port, the printed URL would take the token to someone else's server.
    target = _TARGET.search(base_path)
    return Address(_free_port(port or (int(target["port"]) if target else None)), base_path, proxies)
