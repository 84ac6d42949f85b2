"""A small internet for one test, which needs no privileges and leaves this machine's network alone. Linux only.

Two network namespaces are joined by a veth pair. `near` stands for the user's machine, and `far` for every other
host. Servers are threads of the test, on sockets that were made in one of the two. To start the whole bridge there:

    internet.carry(the scripted model's port)
    start(command=internet.command(*tools.bridge_command()), env=internet.trust)
"""

import datetime
import os
import select
import shutil
import socket
import ssl
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import SimpleHTTPRequestHandler
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.home import write
from tests.support.tools import SBIN_PATH

NEAR, FAR = "203.0.113.1", "203.0.113.2"
DOMAIN = "example.test"  # Every name below it leads to FAR, and the certificate is good for those.

# Makes a socket for each request, and ends with the test.
_KEEPER = """
import socket
channel = socket.socket(fileno=0)
channel.send(b".")
while kind := channel.recv(2):
    with socket.socket(*kind) as made:
        socket.send_fds(channel, [b"."], [made.fileno()])
"""
_ETC = {
    "resolv.conf": f"nameserver {FAR}\n",
    "hosts": f"127.0.0.1 localhost own.test\n::1 localhost\n{FAR} listed.{DOMAIN}\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files mdns4_minimal [NOTFOUND=return] dns\n",
}


class Side:
    """A process that keeps namespaces alive, and makes sockets in them."""

    def __init__(self, make, cleanup):
        self._cleanup, self._lock = cleanup, threading.Lock()
        self._channel, theirs = socket.socketpair()
        with theirs:
            self.pid = cleanup.enter_context(
                subprocess.Popen([*make, sys.executable, "-Sc", _KEEPER], stdin=theirs)
            ).pid
        cleanup.enter_context(self._channel)
        assert self._channel.recv(1), "This test needs unprivileged user namespaces."
        self.enter = ["nsenter", "--preserve-credentials", f"--target={self.pid}", "--user", "--net", "--mount"]

    def set_up(self, script):
        subprocess.run([*self.enter, "sh", "-ec", script], env={"PATH": SBIN_PATH}, check=True)

    def socket(self, address, kind=socket.SOCK_STREAM):
        with self._lock:
            self._channel.send(bytes([socket.AF_INET6 if ":" in address else socket.AF_INET, kind]))
            return socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])

    def connect(self, address, port):
        connection = self._cleanup.enter_context(self.socket(address))
        connection.settimeout(20)
        connection.connect((address, port))
        return connection

    def serve(self, address, port, handle):
        """`handle` gets each connection, in a thread. Gives a function that stops listening."""
        listener = self._cleanup.enter_context(self.socket(address))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(4096)

        def attend(connection):
            with connection, suppress(OSError):
                handle(connection)

        def accept():
            with suppress(OSError):
                while True:
                    threading.Thread(target=attend, args=listener.accept()[:1], daemon=True).start()

        def stop():
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)

        threading.Thread(target=accept, daemon=True).start()
        self._cleanup.callback(stop)
        return stop


def relay(one, other):
    ends = {one: other, other: one}
    while ends:
        for source in select.select(list(ends), [], [])[0]:
            if data := source.recv(1 << 16):
                ends[source].sendall(data)
            else:
                ends.pop(source).shutdown(socket.SHUT_WR)


class Internet:
    """FAR serves `folder` over HTTP on ports 80 and 8080, and over HTTPS on 443 and 8443. In it, `*.git` is git's.

    `names` gives further names their addresses, `lookups` has each name that was asked for, and `requests` the
    method, path and headers of each request. `trust` has the variables that make clients accept the certificate.
    """

    def __init__(self, root):
        self.folder, self.authority = root / "served", root / "authority.pem"
        self.folder.mkdir(parents=True)
        self.names, self.lookups, self.requests = {}, [], []
        self.tls = _certify(self.authority, root / "server.pem")
        trusting = "SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO"
        self.trust = dict.fromkeys([*trusting.split(), "npm_config_cafile"], str(self.authority))
        with ExitStack() as cleanup:
            self.near = Side(["unshare", "--user", "--map-root-user", "--net", "--mount"], cleanup)
            self.far = Side([*self.near.enter, "unshare", "--net"], cleanup)
            self._user = Side([*self.near.enter, "unshare", "--user", "--map-user=1000", "--map-group=1000"], cleanup)
            up = "ip link set lo up; ip address add {}/24 dev {name}; ip link set {name} up"
            self.near.set_up(
                f"ip link add near type veth peer name far netns {self.far.pid}; {up.format(NEAR, name='near')}; "
                + "; ".join(f"mount --bind '{write(root / name, text)}' /etc/{name}" for name, text in _ETC.items())
            )
            self.far.set_up(up.format(FAR, name="far"))
            dns = cleanup.enter_context(self.far.socket(FAR, socket.SOCK_DGRAM))
            dns.bind((FAR, 53))
            threading.Thread(target=self._answer_queries, args=[dns], daemon=True).start()
            cleanup.callback(dns.sendto, b"", (FAR, 53))
            for port in (80, 8080):
                self.far.serve(FAR, port, self.answer_http)
            for port in (443, 8443):
                self.far.serve(FAR, port, self._answer_https)
            self.close = cleanup.pop_all().close

    def command(self, *argv):
        """Runs a program on the near side, in the caller's folder, as a user with no privileges."""
        drop = ["nsenter", "--preserve-credentials", f"--target={self._user.pid}", "--user"]
        return [*self.near.enter, "--wd=.", *drop, *map(str, argv)]

    def run(self, line, home):
        """As in the user's terminal. Gives the output."""
        argv = self.command("bash", "-c", line)
        return subprocess.check_output(argv, cwd=home.project, env=home.env, stdin=subprocess.DEVNULL, text=True)

    def carry(self, port):
        """Makes a server on the test's own loopback, such as the scripted model, appear on the near side's."""

        def handle(connection):
            with socket.create_connection(("127.0.0.1", port)) as server:
                relay(connection, server)

        self.near.serve("127.0.0.1", port, handle)

    def addresses_of(self, name):
        return self.names.get(name, [FAR] if name.endswith(f".{DOMAIN}") else [])

    def answer_http(self, connection):
        _Files(connection, (NEAR, 0), self, directory=self.folder)

    def _answer_https(self, connection):
        with self.tls.wrap_socket(connection, server_side=True) as secured:
            self.answer_http(secured)

    def _answer_queries(self, dns):
        with suppress(OSError):
            while (received := dns.recvfrom(512))[0]:
                query, labels, at = received[0], [], 12
                while query[at]:
                    labels.append(query[at + 1 : (at := at + 1 + query[at])].decode())
                self.lookups.append(name := ".".join(labels))
                known = self.addresses_of(name)
                records = [socket.inet_aton(each) for each in known if query[at + 2] == 1]
                head = query[:2] + struct.pack("!5H", 0x8180 if known else 0x8183, 1, len(records), 0, 0)
                answers = b"".join(struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + each for each in records)
                dns.sendto(head + query[12 : at + 5] + answers, received[1])


class _Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def parse_request(self):
        if understood := super().parse_request():
            self.server.requests.append((self.command, self.path, dict(self.headers)))
        return understood

    def do_GET(self):
        return self.do_POST() if ".git/" in self.path else super().do_GET()

    def do_POST(self):
        """Anything but git's gets its own body back."""
        body, head = self.rfile.read(int(self.headers.get("Content-Length", 0))), b"Content-Type: text/plain"
        while "Transfer-Encoding" in self.headers:
            chunk = self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]
            if not chunk:
                break
            body += chunk
        if ".git/" in (url := urlsplit(self.path)).path:
            variables = {"GIT_PROJECT_ROOT": self.directory, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "anyone"}
            variables |= {"REQUEST_METHOD": self.command, "PATH_INFO": url.path, "QUERY_STRING": url.query}
            variables |= {"CONTENT_TYPE": self.headers.get("Content-Type", ""), "PATH": os.environ["PATH"]}
            answer = subprocess.run(
                [shutil.which("git"), "http-backend"], input=body, env=variables, capture_output=True
            )
            head, _, body = answer.stdout.partition(b"\r\n\r\n")
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n%b\r\n\r\n%b" % (len(body), head, body))


def _certify(authority_file, server_file):
    now, pem = datetime.datetime.now(datetime.UTC), serialization.Encoding.PEM
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("authority", "server")}

    def certificate(name, *extensions):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "authority"))
        day, public = datetime.timedelta(1), keys[name].public_key()
        built = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), now - day, now + day)
        issued_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(keys["authority"].public_key())
        for extension in (*extensions, issued_by, x509.SubjectKeyIdentifier.from_public_key(public)):
            built = built.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return built.sign(keys["authority"], hashes.SHA256()).public_bytes(pem)

    signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
    write(authority_file, certificate("authority", x509.BasicConstraints(True, None), signs))
    key = keys["server"].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write(server_file, key + certificate("server", x509.SubjectAlternativeName([x509.DNSName(f"*.{DOMAIN}")])))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server_file)
    return context
