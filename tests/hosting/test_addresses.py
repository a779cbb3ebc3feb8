"""`app --base-path` and `--allow-host`, with requests as proxies send them."""

import http.client
import socket
import subprocess
from dataclasses import dataclass
from http.cookies import SimpleCookie
from itertools import takewhile
from urllib.parse import urljoin, urlsplit

import pytest

from support import servers
from support.browser import app_process, running_app

pytestmark = pytest.mark.xdist_group("addresses")
BASE = "/user/zo%C3%AB/app"
STREAM = "/_stcore/stream"
UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Version": "13",
}


@dataclass
class App:
    url: str

    @property
    def token(self):
        return urlsplit(self.url).query

    def get(self, path, **headers):
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET", path, headers=headers | (UPGRADE if STREAM in path else {}))
        with connection.getresponse() as response:
            response.text = response.read().decode(errors="replace")
        connection.close()
        return response

    def cookies(self, **headers):
        """Those that the first visit sets."""
        response = self.get(f"/?{self.token}", Accept="text/html", **headers)
        return [cookie for line in response.headers.get_all("Set-Cookie") for cookie in SimpleCookie(line).values()]

    def signed_in(self, path, **headers):
        (cookie,) = self.cookies()
        return self.get(path, Cookie=f"{cookie.key}={cookie.value}", **headers)


def announcement(process):
    return list(takewhile(lambda line: "Ctrl-C" not in line, map(str.strip, process.stdout)))


@pytest.fixture(scope="module")
def printed():
    hosts = ["Hub.Test", " http://lab.test:8000/user/ada/lab?token=jupyters", "[2001:db8::1]:8443", "hub.test/"]
    words = ["--port", servers.free_port(), "--base-path", "user/zoë//app/", *(f"--allow-host={h}" for h in hosts)]
    with app_process(*words, stderr=subprocess.STDOUT) as process:
        yield [line for line in announcement(process) if line.startswith("http")]


@pytest.fixture
def app(printed):
    return App(printed[0])


def test_a_url_is_printed_for_loopback_and_for_each_proxy(app, printed):
    origins = [f"http://127.0.0.1:{urlsplit(app.url).port}", "https://hub.test", "http://lab.test:8000"]
    assert printed == [f"{origin}{BASE}/?{app.token}" for origin in [*origins, "https://[2001:db8::1]:8443"]]


@pytest.mark.parametrize("prefix", ["", BASE, BASE.replace("%", "%25")], ids=["stripped", "kept", "quoted again"])
def test_only_the_health_route_needs_no_token(app, prefix):
    routes = ["/", "/decode", "/favicon.png", "/_stcore/host-config", STREAM]
    assert app.get(f"{prefix}/_stcore/health", Host="anything.test").text == "ok"
    assert [app.get(f"{prefix}{route}?token=wrong", Host="hub.test").status for route in routes] == [403] * 5
    assert [app.signed_in(prefix + route, Host="hub.test").status for route in routes] == [200] * 4 + [101]


@pytest.mark.parametrize("prefix", ["", BASE], ids=["stripped", "kept"])
@pytest.mark.parametrize(
    ("asked", "reached"),
    [
        ("/?{token}", "/"),
        ("/decode?token=jupyters&path=%2Fa+b&{token}", "/decode?path=%2Fa+b"),
        ("/decode/?seq=3", "/decode?seq=3"),
        ("/a/b/c?{token}", "/a/b/c"),
    ],
)
def test_redirects_stay_under_the_base_path(app, prefix, asked, reached):
    asked = asked.format(token=app.token)
    location = app.signed_in(prefix + asked, Accept="text/html").headers["Location"]
    assert urljoin(f"https://hub.test{BASE}{asked}", location) == f"https://hub.test{BASE}{reached}"


def test_no_path_redirects_to_another_host(app):
    location = app.get(f"//other.test/?{app.token}", Accept="text/html").headers["Location"]
    assert urlsplit(urljoin("https://hub.test/", location)).netloc == "hub.test"


def test_the_base_path_gets_its_slash(app):
    assert app.get(f"{BASE}?path=a").headers["Location"] == f"{BASE}/?path=a"


@pytest.mark.parametrize(
    ("headers", "secure"),
    [
        ({}, False),
        ({"X-Forwarded-Proto": "http"}, False),
        ({"X-Forwarded-Proto": "http,https"}, False),
        ({"X-Forwarded-Proto": "https"}, True),
        ({"X-Forwarded-Proto": "https,http"}, True),
        ({"X-Scheme": "https"}, True),
        ({"Forwarded": "for=192.0.2.1;proto=https, for=192.0.2.2;proto=http"}, True),
    ],
)
def test_the_cookie_is_for_the_base_path_and_secure_behind_https(app, headers, secure):
    (cookie,) = app.cookies(Host="hub.test", **headers)
    assert (cookie["path"], bool(cookie["secure"]), cookie["httponly"]) == (BASE, secure, True)


def test_cookies_of_earlier_starts_do_not_pile_up(app):
    held = "; ".join(["jupyter=1", *(f"shardlens-{number}=old" for number in range(22))])
    assert [cookie.key for cookie in app.cookies(Cookie=held) if cookie["max-age"] == "0"] == [
        "shardlens-0",
        "shardlens-1",
    ]


@pytest.mark.parametrize(
    ("host", "origin", "allowed"),
    [
        ("HUB.test:443", "https://hub.test", True),
        ("127.0.0.1:8501", "http://lab.test:8000", True),
        ("[2001:db8::1]:8443", "https://[2001:db8::1]:8443", True),
        ("localhost:9000", "http://localhost:9000", True),
        ("other.test", "https://other.test", False),
        ("other.test", "https://hub.test", False),
        ("bob.hub.test", "https://bob.hub.test", False),
        ("hub.test", "https://hub.test.other.test", False),
        ("hub.test", "null", False),
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(app, host, origin, allowed):
    headers = {"Host": host, "Origin": origin, "X-Forwarded-Host": "hub.test"}
    assert [app.signed_in(route, **headers).status for route in ("/", STREAM)] == ([200, 101] if allowed else [403] * 2)


def test_a_refusal_names_the_flag_and_the_host(app):
    assert app.get(f"/?{app.token}", Host="other.test:8000").text.endswith("--allow-host other.test\n")


def test_a_pasted_url_of_open_ondemand_gives_the_port_the_path_and_the_node():
    port = servers.free_port()
    base = f"/rnode/gpu-7.test/{port}"
    with app_process("--allow-host", f"https://portal.test{base}/", stderr=subprocess.STDOUT) as process:
        lines = announcement(process)
        app = App(next(line for line in lines if line.startswith("http")))
        assert app.url == f"http://127.0.0.1:{port}{base}/?{app.token}"
        assert f"socat TCP-LISTEN:{port},bind=gpu-7.test,fork,reuseaddr TCP:127.0.0.1:{port}" in lines[-1]
        assert [
            app.signed_in(STREAM, Host=f"{node}:{port}", Origin="https://portal.test").status
            for node in ("gpu-7.test", "gpu-8.test")
        ] == [101, 403]


def test_without_a_base_path_the_cookie_is_not_for_all_of_a_proxy():
    with running_app("--allow-host", "hub.test") as url:
        assert [cookie["path"] for cookie in App(url).cookies(Host="hub.test")] == [""]


def test_without_a_token_only_loopback_gets_in(monkeypatch):
    monkeypatch.setenv("STREAMLIT_SERVER_BASE_URL_PATH", "another-apps")
    with running_app("--no-token", "--base-path", "/node/gpu-7.test/1") as url:
        statuses = [App(url).get(urlsplit(url).path, Host=host).status for host in ("localhost", "gpu-7.test:1")]
    assert statuses == [200, 403]


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def test_the_app_takes_no_other_port_than_its_path_names(cli, taken_port):
    assert f"Port {taken_port} is taken" in cli("app", "--base-path", f"/user/ada/proxy/{taken_port}").err


BAD_HOSTS = ["", "*", "*.hub.test", "8501", "0.0.0.0", "a.test,b.test", "a.test:http", "ada@a.test", "ftp://a.test"]
BAD_PATHS = ["https://hub.test/app", "/a/../b", "/a/%2e", "/a?b", "/a b", "/a;b", "/proxy/$PORT", "/5%", "/static"]


@pytest.mark.parametrize(
    "words",
    [
        *(["--allow-host", host] for host in BAD_HOSTS),
        *(["--base-path", path] for path in BAD_PATHS),
        ["--no-token", "--allow-host", "hub.test"],
    ],
    ids=" ".join,
)
def test_a_bad_value_is_refused_by_its_flag(cli, taken_port, words):
    outcome = cli("app", "--port", taken_port, *words)  # so that no server starts if the value passes
    assert outcome.status == 2
    assert words[0] in outcome.err
