"""A confined server seen from the host, and the host's services seen from inside."""

import subprocess
import sys
import time
from urllib.parse import urlsplit

import psutil
import pytest

from bridge.network.streams import make_room
from tests.support import tools
from tests.support.editor import eventually
from tests.support.home import write
from tests.support.internet import NEAR
from tests.support.processes import with_variable

pytestmark = pytest.mark.linux

CURL = "curl --silent --show-error --max-time 20"
SERVER = """
import socket, sys
address = sys.argv[1]
family = socket.AF_INET6 if ":" in address else socket.AF_INET
server = socket.create_server((address, int(sys.argv[2])), family=family, backlog=1024)
kept = []
while True:
    kept.append(server.accept()[0])
    kept[-1].sendall(b"HTTP/1.0 200 OK\\r\\nContent-Length: 6\\r\\n\\r\\ninside")
"""


def server(driven, port, address="127.0.0.1"):
    if not (file := driven.project / "server.py").exists():
        write(file, SERVER)
    return f"{sys.executable} -S {file} {address} {port}"


def outside(connection):
    connection.recv(999)
    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\noutside")


def answers(side, address, port):
    try:
        return side.connect(address, port).recv(99).endswith(b"inside")
    except ConnectionRefusedError:
        return False


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::1", "::"])
def test_a_port_opens_on_the_hosts_loopback_alone_until_its_job_ends(internet, drive, address):
    driven = drive()
    driven.start("other", "sleep 60")
    driven.start("job", server(driven, 3000, address))
    driven.until("port", 3000, "open", "job")
    assert [answers(internet.near, at, 3000) for at in ("127.0.0.1", "::1", NEAR)] == [True, True, False]
    assert driven.output(f"{CURL} localhost:3000; {CURL} --noproxy '' localhost:3000") == "insideinside"
    driven.do("kill", "job")
    driven.result("job")
    assert not answers(internet.near, "127.0.0.1", 3000)
    assert driven.told("port") == [(3000, "open", "job"), (3000, "closed", "job")]
    assert driven.told("judged") == []


def test_a_port_follows_its_server_and_the_callers_word(internet, drive):
    driven = drive(vetoed=[3001], reserved=[3002])
    restarting = f"while :; do {server(driven, 3000)} & until rm stop; do sleep 0.02; done; kill $!; "
    driven.start(
        "job", f"{server(driven, 3001)} & {server(driven, 3002)} & {restarting} until rm go; do sleep 0.02; done; done"
    )
    driven.until("port", 3000, "open", "job")
    steps = [
        lambda: write(driven.project / "stop", ""),
        lambda: write(driven.project / "go", ""),
        lambda: driven.set(vetoed=[3000, 3001]),
        lambda: driven.set(vetoed=[3001]),
    ]
    for count, step in enumerate(steps, 2):
        step()
        eventually(lambda: len(driven.told("port")) == count)  # noqa: B023
        assert answers(internet.near, "127.0.0.1", 3000) == (count % 2 == 1)
    assert [event[:2] for event in driven.told("port")] == ([(3000, "open"), (3000, "closed")] * 3)[:5]


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "0.0.0.0"])
def test_a_taken_port_is_reported_and_never_seized(internet, drive, address):
    driven = drive(vetoed=[3000])
    driven.start("job", server(driven, 3000))
    driven.output(f"until {CURL} localhost:3000; do sleep 0.02; done")
    stop = internet.near.serve(address, 3000, outside)
    driven.set(vetoed=[])
    assert driven.output(f"{CURL} localhost:3000") == "inside"
    stop()
    driven.set()
    assert driven.told("port") == [(3000, "taken", "job")]
    assert not answers(internet.near, "127.0.0.1", 3000)


def test_a_thousand_connections_come_in(internet, drive):
    make_room(2000)  # The test holds one end of each.
    driven = drive()
    driven.start("job", f"ulimit -Sn 2048; {server(driven, 3000)}")
    driven.until("port", 3000, "open", "job")
    connections = [internet.near.connect("127.0.0.1", 3000) for _ in range(1000)]
    assert all(each.recv(99).endswith(b"inside") for each in connections)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "0.0.0.0"])
def test_a_service_of_the_hosts_is_judged_like_a_host(internet, drive, address):
    internet.near.serve(address, 5432, outside)
    driven = drive()
    assert driven.run(f"{CURL} localhost:5432", name="refused")[0] != 0
    assert driven.told("unreached") == [("localhost:5432 was refused: the user said no", "refused")]
    driven.set(allowed=["localhost:5432"])
    assert driven.output(f"{CURL} 127.0.0.1:5432 [::1]:5432 app.localhost:5432") == "outside" * 3
    assert {to for to, _ in driven.told("judged")} == {"localhost:5432"}


def test_a_service_is_offered_just_while_it_runs(internet, drive):
    driven = drive(allowed=["*"])
    driven.start("waits", f"touch began; until {CURL} localhost:5432 2>&-; do sleep 0.02; done")
    eventually((driven.project / "began").exists)
    stop = internet.near.serve("127.0.0.1", 5432, outside)
    assert driven.result("waits") == [0, "outside"]
    stop()
    assert [driven.run(f"{CURL} localhost:{port}")[0] for port in (5432, 80)] == [7, 7]  # Refused by the kernel.


def test_a_test_server_finds_the_hosts_port_taken_until_the_service_is_refused(internet, drive):
    internet.near.serve("127.0.0.1", 3000, outside)
    driven = drive()
    assert "Address already in use" in driven.run(server(driven, 3000))[1]
    reuse_or_start = f"{CURL} localhost:3000 || {server(driven, 3000, '0.0.0.0')} &"
    driven.start("tests", f"{reuse_or_start} sleep 60")
    driven.until("port", 3000, "taken", "tests")
    assert driven.output(f"{CURL} localhost:3000") == "inside"


def test_no_bridges_port_can_be_reached(internet, drive, tmp_path):
    internet.near.serve("127.0.0.1", 4001, outside)
    (other := tmp_path / "rpi-acp-bridge").symlink_to(sys.executable)
    listens = "import socket; it = socket.create_server(('127.0.0.1', 4003)); print(flush=True); input()"
    with subprocess.Popen(
        internet.command(other, "-Sc", listens), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as bridge:
        bridge.stdout.readline()
        driven = drive(allowed=["*"], reserved=[4001])
        driven.do("listen", 4002)
        for port in (4001, 4002, 4003):
            assert driven.run(f"{CURL} localhost:{port}")[0] == 7
            assert "the bridge's own" in driven.output(f"{CURL} --noproxy '' localhost:{port}")
            assert "the bridge's own" in driven.do("fetch", f"http://127.0.0.1:{port}")
        bridge.communicate(b"\n")
    assert driven.told("judged") == []


def test_a_port_that_becomes_the_bridges_during_the_question_is_refused(internet, drive):
    stop = internet.near.serve("127.0.0.1", 4000, outside)
    driven = drive(allowed=["*"], held=["localhost"])
    driven.start("it", f"{CURL} localhost:4000")
    driven.until("judged", "localhost:4000", "it")
    stop()
    driven.do("listen", 4000)
    driven.set(held=[])
    driven.until("unreached", "localhost:4000 was refused: the port is one of the bridge's own", "it")


def test_nothing_is_left_after_sigkill(internet, drive):
    driven = drive()
    driven.start("job", server(driven, 3000))
    driven.until("port", 3000, "open", "job")
    assert answers(internet.near, "127.0.0.1", 3000)
    assert [child.name() for child in psutil.Process(driven.process.pid).children()] == ["bwrap"]
    driven.process.kill()
    eventually(lambda: not with_variable("TEST_FOLDER", str(driven.project.parent)))
    assert not answers(internet.near, "127.0.0.1", 3000)
    assert not answers(internet.near, "::1", 3000)


def test_nothing_wakes_up_while_no_command_runs(internet, drive):
    internet.near.serve("127.0.0.1", 5432, outside)
    driven = drive(allowed=["*"])
    driven.output(f"{CURL} localhost:5432 https://www.example.test; sleep 0.3")

    def is_asleep_for_a_second():
        before = psutil.Process(driven.process.pid).num_ctx_switches()
        time.sleep(1)
        return psutil.Process(driven.process.pid).num_ctx_switches() == before

    eventually(is_asleep_for_a_second)


def test_the_whole_bridge_runs_on_the_near_side(internet, start, model):
    internet.carry(urlsplit(model.url).port)
    thread = start(command=internet.command(*tools.bridge_command()), env=internet.trust).open()
    model.script("Hello.")
    assert (thread.finish(thread.start("Hi")), thread.text) == ("end_turn", "Hello.")
