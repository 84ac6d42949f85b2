"""Remote MCP servers that misbehave on request, an authorization server and proxies. All stay on loopback."""

import base64
import gzip
import hashlib
import json
import queue
import secrets
import select
import socket
import threading
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.mcp_plain_server import reply

HOST = "127.0.0.1"


class _Exchange(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.route, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query))
        with suppress(OSError):
            self.server.answer(self)

    do_POST = do_DELETE = do_GET

    def send(self, status, body=b"", kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"content_type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())


class Loopback(ThreadingHTTPServer):
    def __init__(self, handler=_Exchange):
        super().__init__((HOST, 0), handler)
        self.origin = f"http://{HOST}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


def _event(data, name="message"):
    return b"event: %b\ndata: %b\n\n" % (name.encode(), data.replace(b"\n", b"\ndata: "))


class RemoteServer(Loopback):
    """The plain server over HTTP. `style` is `json` or `events` for Streamable HTTP, or else `sse`."""

    def __init__(self, style="json", authority=None, name="remote"):
        self.style, self.authority, self.name = style, authority, name
        self.tools = [{"name": "t", "inputSchema": {"type": "object"}}]
        self.sessions = {}
        self.unknown_session = (404, {"code": -32001, "message": "Session not found"})
        # For the next calls: a status and a body to give instead, "drop" to hang up after running, or "pause" to
        # keep the reply until the stream is resumed.
        self.faults, self.unsent = [], {}
        self.scope = "read"
        self.ran, self.methods, self.credentials = [], [], []
        super().__init__()
        self.url = f"{self.origin}/mcp"

    def entry(self, **more):
        return {"type": "sse" if self.style == "sse" else "http", "name": self.name, "url": self.url} | more

    def forget_sessions(self):
        self.sessions = {}

    def end_streams(self):
        for stream in self.sessions.values():
            stream.put(None)

    def close(self):
        self.end_streams()
        super().close()

    def answer(self, http):
        if self.authority and http.route.startswith("/.well-known/oauth-protected-resource"):
            return http.send(200, {"resource": self.url, "authorization_servers": [self.authority.origin]})
        if http.route == "/moved":
            return http.send(307, location="/mcp")
        self.credentials.append(http.headers.get("authorization"))
        if self.authority and not self._admits(http):
            return None
        if http.command == "POST":
            return self._post(http, json.loads(http.body))
        if rest := self.unsent.pop(http.headers.get("last-event-id"), None):
            return http.send(200, gzip.compress(_event(rest)), "text/event-stream", content_encoding="gzip")
        return self._stream(http) if self.style == "sse" else http.send(405)

    def _admits(self, http):
        grant = self.authority.access.get(http.headers.get("authorization", "").removeprefix("Bearer "))
        hints = f'resource_metadata="{self.origin}/.well-known/oauth-protected-resource", scope="{self.scope}"'
        if not grant or grant["resource"] != self.url:
            return http.send(401, {"error": "invalid_token"}, www_authenticate=f"Bearer {hints}")
        if self.scope not in grant["scope"].split():
            return http.send(403, www_authenticate=f'Bearer error="insufficient_scope", {hints}')
        return True

    def _open_session(self):
        self.sessions[session := secrets.token_hex(8)] = queue.Queue()
        return session

    def _stream(self, http):
        session = self._open_session()
        stream = self.sessions[session]
        http.send(200, _event(f"/messages?session={session}".encode(), "endpoint"), "text/event-stream")
        while data := stream.get():
            http.wfile.write(_event(data))

    def _post(self, http, message):
        method, session = message.get("method"), http.query.get("session") or http.headers.get("mcp-session-id")
        self.methods.append(method)
        if not session and method != "initialize":
            return http.send(400, b"initialize first", "text/plain")
        session = session or self._open_session()
        if session not in self.sessions:
            return http.send(*self.unknown_session)
        if not method or "id" not in message:
            return http.send(202)
        if method == "tools/call":
            fault = self.faults.pop(0) if self.faults else None
            if isinstance(fault, tuple):
                return http.send(*fault)
            self.ran.append(message["params"].get("arguments"))
            if fault == "pause":
                self.unsent["7"] = reply(message, self.tools)
                return http.send(200, b"id: 7\nretry: 10\ndata:\n\n", "text/event-stream")
            if fault:
                return self.end_streams()
        data = reply(message, self.tools)
        if self.style == "sse":
            self.sessions[session].put(data)
            return http.send(202)
        if self.style == "events":
            return http.send(200, _event(data), "text/event-stream", mcp_session_id=session)
        return http.send(200, data, mcp_session_id=session)


class Authority(Loopback):
    """An OAuth authorization server that insists on registration and PKCE, and lets each refresh token work once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.steps = [], []
        self.consents = True
        self.metadata = {}
        super().__init__()

    def answer(self, http):
        form = dict(parse_qsl(http.body.decode()))
        step = "discovery" if http.route == "/.well-known/oauth-authorization-server" else http.route.strip("/")
        self.steps.append(form.get("grant_type", step))
        if step == "discovery":
            endpoints = {
                "authorization_endpoint": f"{self.origin}/authorize",
                "token_endpoint": f"{self.origin}/token",
                "registration_endpoint": f"{self.origin}/register",
                "revocation_endpoint": f"{self.origin}/revoke",
            }
            basics = {"issuer": self.origin, "code_challenge_methods_supported": ["S256"]}
            basics |= {"response_types_supported": ["code"], "token_endpoint_auth_methods_supported": ["none"]}
            return http.send(200, basics | endpoints | self.metadata)
        if step == "register":
            self.clients[client := secrets.token_hex(8)] = json.loads(http.body)
            return http.send(201, self.clients[client] | {"client_id": client})
        if step == "authorize":
            return self._authorize(http, http.query)
        if step == "token":
            return self._token(http, form)
        if step == "revoke":
            self.access.pop(form["token"], None)
            self.refresh.pop(form["token"], None)
            return http.send(200)
        return http.send(404)

    def _authorize(self, http, asked):
        if asked["redirect_uri"] not in self.clients[asked["client_id"]]["redirect_uris"]:
            return http.send(400)
        outcome = {"code": self._mint(self.codes, asked)} if self.consents else {"error": "access_denied"}
        return http.send(302, location=f"{asked['redirect_uri']}?{urlencode(outcome | {'state': asked['state']})}")

    def _token(self, http, form):
        if form["grant_type"] == "refresh_token":
            grant = self.refresh.pop(form["refresh_token"], None)
        else:
            grant = self.codes.pop(form["code"], None)
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            if grant and (grant["code_challenge_method"], grant["code_challenge"]) != ("S256", proof.decode()):
                grant = None
        if not grant or (grant["client_id"], grant["resource"]) != (form["client_id"], form["resource"]):
            return http.send(400, {"error": "invalid_grant"})
        tokens = {"access_token": self._mint(self.access, grant), "refresh_token": self._mint(self.refresh, grant)}
        return http.send(200, tokens | {"token_type": "Bearer", "expires_in": 3600, "scope": grant["scope"]})

    def _mint(self, table, grant):
        table[token := secrets.token_hex(16)] = grant
        self.issued.append(token)
        return token


def browse(link):
    """What the user does with a link: a browser follows it through every redirect."""
    assert urlsplit(link).hostname == HOST
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link, timeout=20) as page:
        return page.read().decode()


class _Relay(BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            is_socks = self.request.recv(1, socket.MSG_PEEK) == b"\5"
            port, first = self._socks() if is_socks else self._http()
            self.server.relayed.append(("socks" if is_socks else "http", port))
            with socket.create_connection((HOST, port)) as target:  # Whatever host was asked for.
                target.sendall(first)
                other = {self.request: target, target: self.request}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[source].sendall(data)

    def _socks(self):
        self.request.recv(64)
        self.request.sendall(b"\5\0")
        port = int.from_bytes(self.request.recv(512)[-2:])
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        return port, b""

    def _http(self):
        method, url, rest = self.request.recv(65536).split(b" ", 2)
        return urlsplit(url).port, b" ".join((method, b"/" + url.split(b"/", 3)[3], rest))


class Proxy(Loopback):
    """Speaks both SOCKS 5 and plain HTTP, and notes the kind and the port of each connection."""

    def __init__(self):
        self.relayed = []
        super().__init__(_Relay)
        self.address = f"{HOST}:{self.server_port}"
