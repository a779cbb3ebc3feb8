"""`app`: start Streamlit on loopback, behind an access token."""

import html
import os
import secrets
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from shardlens import ShardlensError
from shardlens.cli import terminal
from shardlens.cli.flags import Call
from shardlens.commands.registry import command
from shardlens.hosting.access import TOKEN_VARIABLE
from shardlens.hosting.address import Address, choose_address
from shardlens.hosting.server import absolute
from shardlens.options import Option

_POLL_SECONDS = 0.1
_BROWSER_SECONDS = 15  # for a browser to start and read the file that redirects it


def _app_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "_app" if (package / "_app").is_dir() else package.parents[1]  # a wheel, or the checkout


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


def _announce(address: Address, query: str, browser: bool) -> None:
    """Only once the server answers, so that the link works as soon as it is seen."""
    import webbrowser

    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", address.port)) == 0:
                break
        time.sleep(_POLL_SECONDS)
    urls = address.urls(query)
    print(*urls, sep="\n", flush=True)
    terminal.notes([*address.hints(), "Ctrl-C stops the app; jobs go on."])
    if browser and (sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        # Through a private file, since anyone on the machine can read a browser's command line.
        with tempfile.NamedTemporaryFile("w", suffix=".html", prefix="shardlens-") as redirect:
            print(f'<meta http-equiv="refresh" content="0;url={html.escape(urls[0])}">', file=redirect, flush=True)
            webbrowser.open(Path(redirect.name).as_uri())
            time.sleep(_BROWSER_SECONDS)


@command("app", "data/")
def app(
    path: Annotated[
        str | None, Option("A shard or folder; none for the samples.", "", "[PATH]", positional=True)
    ] = None,
    port: Annotated[int | None, Option("Default: the one in the base path, or the first free one from 8501.")] = None,
    no_browser: Annotated[bool, Option("Only print the URL.")] = False,
    no_token: Annotated[bool, Option("Let anyone on this machine in.")] = False,
    base_path: Annotated[
        str | None, Option("The app's path on a proxy, such as /user/NAME/proxy/8501.", metavar="PATH")
    ] = None,
    allow_host: Annotated[
        Sequence[str], Option("A proxy's name or URL, as the browser shows it. Can be repeated.", metavar="HOST")
    ] = (),
) -> None:
    """Open the app, and print its URL."""
    if no_token and allow_host:
        raise ShardlensError(
            "With --no-token and --allow-host, anyone who can use the proxy could read and write your files.",
            "Leave out --no-token.",
        )
    folder, address = _app_folder(), choose_address(port, base_path, allow_host)

    from streamlit.web import cli as streamlit

    address.publish()
    os.environ[TOKEN_VARIABLE] = token = "" if no_token else secrets.token_urlsafe(24)
    query = urlencode({name: value for name, value in (("token", token), ("path", path and absolute(path))) if value})
    threading.Thread(target=_announce, args=(address, query, not no_browser), daemon=True).start()
    streamlit.main(["run", str(folder / "app.py"), *_settings(folder, address.port)], prog_name="streamlit")


def serve(call: Call[None]) -> None:
    call()


PRINTERS = {"app": serve}
