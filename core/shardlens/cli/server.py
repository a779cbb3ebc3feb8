"""`app`: start Streamlit on loopback, behind an access token."""

import html
import os
import secrets
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from shardlens import ShardlensError
from shardlens.cli import terminal
from shardlens.cli.flags import Call
from shardlens.commands.registry import command
from shardlens.hosting.access import TOKEN_VARIABLE
from shardlens.hosting.server import absolute
from shardlens.options import Option

_USUAL_PORTS = range(8501, 8601)  # from Streamlit's own
_POLL_SECONDS = 0.1
_BROWSER_SECONDS = 15  # for a browser to start and read the file that redirects it


def _app_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "_app" if (package / "_app").is_dir() else package.parents[1]  # a wheel, or the checkout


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


def _settings(folder: Path, port: int) -> list[str]:
    """As flags, which no config.toml of the user's can override."""
    import tomllib

    config = tomllib.loads((folder / ".streamlit" / "config.toml").read_text())
    flags = [f"--server.port={port}", "--server.headless=true", "--logger.hideWelcomeMessage=true"]
    for section, values in config.items():
        for key, value in values.items():
            for name, inner in value.items() if isinstance(value, dict) else [("", value)]:
                items = inner if isinstance(inner, list) else [inner]
                flags += [f"--{'.'.join(filter(None, (section, key, name)))}={item}" for item in items]
    return flags


def _announce(url: str, port: int, browser: bool) -> None:
    """Only once the server answers, so that the link works as soon as it is seen."""
    import webbrowser

    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(_POLL_SECONDS)
    print(url, flush=True)
    terminal.notes(
        [
            f"Over SSH, first run this on your own machine: ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}",
            "Ctrl-C stops the app; jobs go on.",
        ]
    )
    if browser and (sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        # Through a private file, since anyone on the machine can read a browser's command line.
        with tempfile.NamedTemporaryFile("w", suffix=".html", prefix="shardlens-") as redirect:
            print(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">', file=redirect, flush=True)
            webbrowser.open(Path(redirect.name).as_uri())
            time.sleep(_BROWSER_SECONDS)


@command("app", "data/")
def app(
    path: Annotated[
        str | None, Option("A shard or folder; none for the samples.", "", "[PATH]", positional=True)
    ] = None,
    port: Annotated[int | None, Option("Default: the first free one from 8501.")] = None,
    no_browser: Annotated[bool, Option("Only print the URL.")] = False,
    no_token: Annotated[bool, Option("Let anyone on this machine in.")] = False,
) -> None:
    """Open the app, and print its URL."""
    from streamlit.web import cli as streamlit

    folder, port = _app_folder(), _free_port(port)
    os.environ[TOKEN_VARIABLE] = token = "" if no_token else secrets.token_urlsafe(24)
    query = urlencode({name: value for name, value in (("token", token), ("path", path and absolute(path))) if value})
    url = f"http://127.0.0.1:{port}/?{query}".removesuffix("?")
    threading.Thread(target=_announce, args=(url, port, not no_browser), daemon=True).start()
    streamlit.main(["run", str(folder / "app.py"), *_settings(folder, port)], prog_name="streamlit")


def serve(call: Call[None]) -> None:
    call()
