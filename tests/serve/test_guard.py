"""Requests go straight to the application in this process: the addresses below are never connected to."""

import base64

import pytest
from pydantic import SecretStr
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from pathcamp.errors import InputError
from pathcamp_serve.guard import Guard, check_host

TOKEN = "correct-horse-battery"
ELSEWHERE = "192.0.2.7"


def client(token=None, address="127.0.0.1"):
    async def greet(socket):
        await socket.accept()
        await socket.close()

    own_policy = PlainTextResponse("docs", headers={"content-security-policy": "default-src 'self'"})
    routes = [
        Route("/", PlainTextResponse("secret")),
        Route("/healthz", PlainTextResponse("ok")),
        Route("/docs", own_policy),
        WebSocketRoute("/socket", greet),
    ]
    guarded = Guard(Starlette(routes=routes), SecretStr(token) if token else None, open_paths={"/healthz"})
    return TestClient(guarded, base_url="http://127.0.0.1:8000", client=(address, 50000))


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "localhost", "LOCALHOST:1", "[::1]:8000"])
@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
def test_this_machine_is_answered_without_a_token(host, address):
    with client(address=address) as own:
        assert own.get("/", headers={"host": host}).text == "secret"


@pytest.mark.parametrize("host", ["rebound.test", "127.0.0.1.rebound.test", "localhost@x.test", "0.0.0.0", ""])
def test_a_name_that_merely_resolves_here_is_refused(host):
    assert client().get("/", headers={"host": host}).status_code == 403


@pytest.mark.parametrize("path", ["/", "/healthz"])
def test_another_machine_is_refused_without_a_token_whatever_host_it_claims(path):
    assert client(address=ELSEWHERE).get(path, headers={"host": "localhost"}).status_code == 403


@pytest.mark.parametrize("authorization", [f"Bearer {TOKEN}", f"bearer {TOKEN}", basic(f"anyone:{TOKEN}")])
def test_the_token_lets_another_machine_in(authorization):
    response = client(TOKEN, ELSEWHERE).get("/", headers={"host": "lab.test", "authorization": authorization})
    assert response.text == "secret"


@pytest.mark.parametrize(
    "authorization",
    ["", "Bearer ", f"Bearer {TOKEN}x", TOKEN, f"Other {TOKEN}", basic(TOKEN), "Basic a", b"Bearer \xff"],
)
def test_once_there_is_a_token_even_this_machine_must_show_it(authorization):
    response = client(TOKEN).get("/", headers={"authorization": authorization})
    assert response.status_code == 401
    assert "Basic" in response.headers["www-authenticate"]
    assert TOKEN not in response.text


def test_an_open_path_needs_no_token():
    assert client(TOKEN, ELSEWHERE).get("/healthz").text == "ok"


@pytest.mark.parametrize("token", [None, TOKEN])
@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("POST", {"origin": "http://127.0.0.1:8000"}, 200),
        ("POST", {"origin": "http://127.0.0.1:8000", "sec-fetch-site": "same-origin"}, 200),
        ("GET", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        ("POST", {"origin": "http://other.test"}, 403),
        ("POST", {"origin": "http://127.0.0.1:9000"}, 403),
        ("POST", {"origin": "null"}, 403),
        ("POST", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
        ("GET", {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"}, 403),
        ("GET", {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"}, 403),
    ],
)
def test_another_website_can_link_here_and_nothing_more(token, method, headers, status):
    response = client(token).request(method, "/", headers=headers | {"authorization": f"Bearer {TOKEN}"})
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers


def test_a_websocket_is_held_to_the_same_rules():
    with pytest.raises(WebSocketDisconnect), client(TOKEN).websocket_connect("/socket"):
        pass


@pytest.mark.parametrize("token", [None, TOKEN])
def test_answers_and_refusals_carry_the_security_headers(token):
    headers = client(token).get("/").headers
    assert "default-src 'none'" in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


def test_a_page_may_set_its_own_policy():
    assert client().get("/docs").headers.get_list("content-security-policy") == ["default-src 'self'"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ELSEWHERE, "lab.test", ""])
def test_listening_beyond_loopback_needs_a_token(host):
    check_host(host, SecretStr(TOKEN))
    check_host("127.0.0.1", None)
    with pytest.raises(InputError, match="PATHCAMP_TOKEN"):
        check_host(host, None)
