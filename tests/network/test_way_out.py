"""What a confined command can reach on other machines, and how."""

import base64
import socket
import struct
import sys

import pytest

from bridge.network.streams import make_room
from tests.support.editor import eventually
from tests.support.home import write
from tests.support.internet import FAR, NEAR, relay

pytestmark = pytest.mark.linux

HOST = "www.example.test"
CURL = "curl --silent --show-error --max-time 20"
DIRECT = f"{CURL} --noproxy '*'"


@pytest.fixture(autouse=True)
def _word(internet):
    write(internet.folder / "word", "hello")


def python(driven, code):
    return f"{sys.executable} -S {write(driven.project / f'{abs(hash(code))}.py', code)}"


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


def test_a_name_is_looked_up_only_after_the_answer(internet, drive):
    driven = drive(allowed=[HOST], held=[HOST])
    driven.start("proxied", f"{CURL} https://WWW.Example.TEST./word --insecure")
    driven.start("direct", f"{DIRECT} http://{HOST}/word")
    driven.until("judged", f"{HOST}:443", "proxied")
    driven.until("judged", f"{HOST}:80", "direct")
    assert internet.lookups == []
    driven.set(held=[])
    assert driven.result("proxied") == driven.result("direct") == [0, "hello"]
    assert set(internet.lookups) == {HOST}


@pytest.mark.parametrize("allowed", [[HOST], []])
def test_connections_that_wait_together_share_an_answer_and_a_look_up(internet, drive, allowed):
    internet.far.serve(FAR, 22, echo)
    driven = drive(allowed=allowed, held=[HOST])
    code = f"""
import contextlib, socket
all, answers = [socket.create_connection(("{HOST}", 22)) for _ in range(40)], b""
open("connected", "w")
for each in all:
    with contextlib.suppress(OSError):
        each.send(b"x")
        answers += each.recv(1)
print(len(answers))
"""
    driven.start("burst", python(driven, code))
    eventually((driven.project / "connected").exists)
    driven.set(held=[])
    assert driven.result("burst") == [0, "40\n" if allowed else "0\n"]
    assert len(internet.lookups) < 40 if allowed else internet.lookups == []


def test_a_question_is_withdrawn_after_its_command_has_ended(drive):
    driven = drive(held=[HOST])
    driven.start("waits", f"{CURL} https://{HOST}")
    driven.until("judged", f"{HOST}:443", "waits")
    driven.do("kill", "waits")
    driven.until("withdrawn", f"{HOST}:443")


def test_there_is_no_way_around_the_doors(internet, drive):
    driven = drive(allowed=["*"])
    assert "Couldn't connect" in driven.run(f"{DIRECT} http://{FAR}/word")[1].replace("Could not", "Couldn't")
    assert internet.requests == []


def test_a_name_that_leads_to_this_machine_is_refused(internet, drive):
    reached = []
    internet.near.serve("0.0.0.0", 8000, reached.append)
    internet.names = {
        "loop.test": ["127.0.0.1"],
        "lan.test": [NEAR],
        "link.test": ["169.254.7.7"],
        "zero.test": ["0.0.0.0"],
    }
    driven = drive(allowed=["*"])
    for host in [*internet.names, NEAR, "127.0.0.2", "[fe80::7]", "own.test"]:
        assert "leads to this machine" in driven.output(f"{CURL} --noproxy '' http://{host}:8000")
    assert len(driven.told("unreached")) == 8
    assert [to for to, _ in driven.told("judged")] == [f"{name}:8000" for name in [*internet.names, "own.test"]]
    assert reached == []


def test_only_a_names_checked_addresses_are_tried_and_a_silent_one_is_passed_over(internet, drive):
    reached = []
    internet.near.serve(NEAR, 80, reached.append)
    internet.names = {"many.test": [NEAR, "203.0.113.3", FAR]}
    assert drive(allowed=["*"]).output(f"{CURL} --max-time 2 http://many.test/word") == "hello"
    assert reached == []


@pytest.mark.parametrize(
    ("target", "report"),
    [
        ("nowhere.test", "nowhere.test:80 could not be reached: Name or service not known"),
        (f"{HOST}:81", f"{HOST}:81 could not be reached: Connection refused"),
        (f"{HOST}:82", f"{HOST}:82 could not be reached: it gave no answer in HTTP"),
        ("a.invalid", "a.invalid:80 could not be reached: there is no such host"),
    ],
)
def test_a_failure_names_its_host(internet, drive, target, report):
    internet.far.serve(FAR, 82, lambda connection: connection.sendall(b"SSH-2.0\r\n\r\n"))
    driven = drive(allowed=["*"])
    assert driven.output(f"{CURL} -w %{{http_code}} http://{target}", name="it") == f"{report}\n502"
    assert driven.told("unreached") == [(report, "it")]


def test_a_port_that_is_granted_works_without_the_proxy(internet, drive):
    driven = drive(allowed=["*"])
    assert driven.run(f"{DIRECT} http://{HOST}:8080/word", name="first")[0] != 0
    assert [(text.split(":")[0], name) for text, name in driven.told("unreached")] == [
        (f"{HOST} could not be reached", "first")
    ]
    for host in (HOST, FAR):
        assert driven.output(f"{DIRECT} http://{host}:8080/word", [f"{host}:8080"]) == "hello"
    assert [to for to, _ in driven.told("judged")] == [f"{HOST}:8080", f"{FAR}:8080"]


def test_an_ipv6_address_works_with_and_without_the_proxy(internet, drive):
    internet.near.set_up("ip address add 2001:db8::1/64 dev near nodad")
    internet.far.set_up("ip address add 2001:db8::2/64 dev far nodad")
    internet.far.serve("2001:db8::2", 8080, internet.answer_http)
    driven, place = drive(allowed=["2001:db8::2"]), "[2001:DB8:0::2]:8080"
    assert driven.output(f"{CURL} http://{place}/word; {DIRECT} http://{place}/word", [place]) == "hellohello"


def test_the_users_hosts_file_counts_on_both_sides(internet, drive):
    internet.names = {"printer.local": [FAR]}
    driven = drive(allowed=["*"])
    assert driven.output(f"{DIRECT} http://listed.example.test/word") == "hello"
    assert internet.lookups == []
    assert driven.output("getent ahostsv4 own.test").startswith("127.0.0.1 ")
    assert driven.output("getent ahostsv4 printer.local").startswith("127.77.")
    assert "own.test" in driven.output("echo $no_proxy").split(",")
    assert driven.run("getent hosts no.invalid") == [2, ""]


def test_a_resolv_conf_that_is_a_link_is_replaced_where_it_points(internet, drive):
    kept = write(internet.folder / "run" / "resolv.conf", f"nameserver {FAR}\n")
    etc = internet.folder / "etc"
    internet.near.set_up(f"mkdir {etc}; cp /etc/hosts {etc}; ln -s {kept} {etc}/resolv.conf; mount --bind {etc} /etc")
    assert drive(allowed=["*"]).output(f"{DIRECT} http://{HOST}/word") == "hello"


def test_any_number_of_names_can_be_looked_up(drive):
    driven = drive(allowed=["*"])
    code = "import socket\nassert len({socket.gethostbyname(f'n{n}.test') for n in range(300)}) == 300"
    assert driven.output(f"{python(driven, code)} && {DIRECT} http://{HOST}/word") == "hello"


def test_each_plain_request_is_judged_and_the_token_stays_here(internet, drive):
    driven = drive(allowed=[HOST])
    output = driven.output(f"{CURL} http://{HOST}/word -H 'Host: other.example.test' http://other.example.test/word")
    assert output == "helloother.example.test:80 was refused: the user said no"
    [(_, _, headers)] = internet.requests
    assert headers["Host"] == HOST
    assert not [name for name in headers if name.lower().startswith("proxy")]


def test_a_request_that_leaves_tls_to_the_proxy_is_checked(internet, drive):
    internet.names = {"uncertified.test": [FAR]}
    driven, ask = drive(allowed=["*"]), f"{CURL} http://unused.test --request-target"
    assert driven.output(f"{ask} https://{HOST}/word") == "hello"
    assert "CERTIFICATE_VERIFY_FAILED" in driven.output(f"{ask} https://uncertified.test/word")


def test_half_a_close_and_a_reset_both_get_through(internet, drive):
    def cut_off(connection):
        connection.recv(1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    internet.far.serve(FAR, 22, lambda connection: connection.sendall(b"%d" % len(connection.makefile("rb").read())))
    internet.far.serve(FAR, 23, cut_off)
    driven = drive(allowed=["*"])
    code = f"""
import socket
whole, cut = socket.create_connection(("{HOST}", 22)), socket.create_connection(("{HOST}", 23))
whole.sendall(bytes(20_000_000)), whole.shutdown(socket.SHUT_WR), print(whole.recv(99), flush=True)
cut.send(b"."), cut.recv(1)
"""
    output = driven.run(python(driven, code), [f"{HOST}:23"])[1]
    assert output.startswith("b'20000000'")
    assert "ConnectionResetError" in output


def test_a_command_that_waits_for_an_answer_cannot_fill_our_memory(drive):
    driven = drive(held=[HOST])
    code = f"import socket\nsocket.create_connection(('{HOST}', 443), 1).sendall(bytes(64 << 20))"
    assert "TimeoutError" in driven.run(python(driven, code))[1]


def test_a_thousand_connections_at_once_under_the_usual_limit(internet, drive):
    make_room(2000)  # The test holds one end of each.
    internet.far.serve(FAR, 22, echo)
    driven = drive(allowed=["*"], prefix=["prlimit", "--nofile=1024:4096"])
    assert driven.output("ulimit -n") == "1024"
    code = f"""
import socket
address = socket.gethostbyname("{HOST}")
all = [socket.create_connection((address, 22)) for _ in range(1000)]
[each.send(b"%d" % number) for number, each in enumerate(all)]
print([int(each.recv(9)) for each in all] == list(range(1000)))
"""
    assert driven.output(python(driven, code)) == "True"


def test_connections_never_take_the_last_descriptors(internet, drive):
    internet.far.serve(FAR, 22, echo)
    driven = drive(allowed=["*"], prefix=["prlimit", "--nofile=400"])
    code = f"""
import contextlib, socket, time
all = []
for _ in range(300):
    with contextlib.suppress(OSError):
        all.append(socket.create_connection(("{HOST}", 22))), all[-1].send(b"."), all[-1].recv(1)
open("full", "w"), time.sleep(60)
"""
    driven.start("greedy", python(driven, code))
    eventually((driven.project / "full").exists)
    assert driven.output("echo started") == "started"
    driven.do("kill", "greedy")
    eventually(lambda: driven.run(f"{CURL} http://{HOST}/word")[1] == "hello")


def test_a_connection_is_traced_to_its_command(drive):
    driven = drive(allowed=["*"])
    driven.start("job", f"until [ -e go ]; do sleep 0.02; done; {DIRECT} http://job.example.test; sleep 60")
    driven.output(f"touch go; {DIRECT} http://direct.example.test; {CURL} http://proxied.example.test", name="call")
    driven.output(f"env -i {DIRECT} http://cleared.example.test")
    driven.until("judged", "job.example.test:80", "job")
    found = {to.partition(".")[0]: name for to, name in driven.told("judged")}
    assert found == {"job": "job", "direct": "call", "proxied": "call", "cleared": None}


class CompanyProxy:
    """Speaks HTTP, HTTPS and SOCKS 5 on the far side, wants a login, and alone knows the name `inner.test`."""

    LOGIN = "me:p%40ss"

    def __init__(self, internet):
        self._internet, self.asked = internet, []
        internet.far.serve(FAR, 3128, self._http)
        internet.far.serve(FAR, 3129, lambda raw: self._http(internet.tls.wrap_socket(raw, server_side=True)))
        internet.far.serve(FAR, 1080, self._socks)

    def _http(self, client):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += client.recv(1) or b"\r\n\r\n"
        method, target, rest = head.split(b" ", 2)
        if b"Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss") not in head:
            return client.sendall(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
        self.asked.append(target.decode().replace(":80/", "/"))
        server = self._internet.far.connect(FAR, int(target.rpartition(b":")[2]) if method == b"CONNECT" else 80)
        if method == b"CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            server.sendall(b"GET /" + target.split(b"/", 3)[3] + b" " + rest)
        return relay(client, server)

    def _socks(self, client):
        client.recv(99), client.sendall(b"\5\2")
        if client.recv(99) != b"\1\2me\4p@ss":
            return client.sendall(b"\1\1")
        client.sendall(b"\1\0")
        request = client.recv(300)
        self.asked.append(f"{request[5:-2].decode()}:{(port := int.from_bytes(request[-2:]))}")
        client.sendall(b"\5\0\0\1" + bytes(6))
        return relay(client, self._internet.far.connect(FAR, port))


PROXIES = ["http://{}@proxy.example.test:3128", "https://{}@proxy.example.test:3129", "socks5h://{}@proxy.example.test"]


@pytest.mark.parametrize("url", PROXIES)
def test_the_users_own_proxy_is_used(internet, drive, url):
    proxy = CompanyProxy(internet)
    internet.names = {"loop.test": ["127.0.0.1"]}
    driven = drive({"ALL_PROXY": url.format(proxy.LOGIN), "no_proxy": "near.example.test"}, allowed=["*"])
    for curl in (CURL, DIRECT):
        assert driven.output(f"{curl} https://{HOST}/word http://inner.test/word") == "hellohello"
    assert [driven.do("fetch", each) for each in (f"https://{HOST}/word", "http://inner.test/word")] == ["hello"] * 2
    assert driven.output(f"{CURL} https://near.example.test/word") == "hello"
    assert "leads to this machine" in driven.output(f"{CURL} http://loop.test")
    assert proxy.asked == [f"{HOST}:443", "inner.test:80" if "socks" in url else "http://inner.test/word"] * 3
    assert "ss" not in driven.output("echo ${http_proxy}${ALL_PROXY}")


@pytest.mark.parametrize("url", [PROXIES[0], PROXIES[2], "socks4://{}@proxy.example.test", "{}@proxy.example.test:1"])
def test_a_proxy_that_fails_is_named_and_not_bypassed(internet, drive, url):
    CompanyProxy(internet)
    driven = drive({"all_proxy": url.format("me:wr0ng")}, allowed=["*"])
    driven.run(f"{CURL} https://{HOST}/word http://{HOST}/word")
    reports = [text for text, _ in driven.told("unreached")] + [driven.do("fetch", f"https://{HOST}/word")]
    assert len(reports) == 3
    assert all("proxy" in text and "wr0ng" not in text for text in reports), reports
    assert internet.requests == []


def test_fetching_takes_the_same_checks(internet, drive):
    internet.names = {"lan.test": [NEAR], "uncertified.test": [FAR], "two.example.test": ["203.0.113.3", FAR]}
    internet.far.serve(
        FAR, 81, lambda it: it.recv(999) and it.sendall(b"HTTP/1.0 302 \r\nLocation: //lan.test\r\n\r\n")
    )
    driven = drive(allowed=[HOST, *internet.names])
    assert driven.do("fetch", "https://other.example.test") == "other.example.test:443 was refused: the user said no"
    assert internet.lookups == []
    assert driven.do("fetch", f"https://{HOST}/word") == driven.do("fetch", "https://two.example.test/word") == "hello"
    assert "lan.test:80 was refused: it leads to this machine" in driven.do("fetch", f"http://{HOST}:81")
    assert "CERTIFICATE_VERIFY_FAILED" in driven.do("fetch", "https://uncertified.test")
