"""`--doctor`."""

import subprocess

import pytest

from tests.support import fake_rpi, tools

SOCKS = "socks5://me:hunter2@127.0.0.1:1"


@pytest.mark.posix
def test_doctor_checks_each_part_and_names_the_one_that_fails(run, model, home):
    done = run("--doctor")
    assert done.returncode == 0
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        *(["ok", f"{subject}:"] for subject in ("rpi", "version", "gate", "model", "sandbox", "sessions")),
        ["warn", "Zed:"],
    ]
    assert all(words in done.stdout for words in ("(RPI_BIN)", "rpi 0.16.0", "fake/m1", "--install-zed"))
    run("--install-zed")
    assert "warn" not in run("--doctor").stdout
    assert not model.requests
    for args, env, subject in (
        ([], {"RPI_BIN": "/no/rpi"}, "rpi"),
        (["--no-extensions"], {}, "gate"),
        (["--provider", "anthropic"], {}, "model"),
        ([], {"RPI_ACP_SESSION_DIR": str(home.agent / "models.json" / "x")}, "sessions"),
    ):
        done = run("--doctor", *args, env=env)
        assert (done.returncode, f"FAIL  {subject}:" in done.stdout) == (1, True), done.stdout


def test_doctor_says_when_rpi_is_newer_than_the_tested_one(run, home):
    fake_rpi.install(home, "Untested")
    done = run("--doctor")
    assert (done.returncode, "warn  version:     rpi 1.1.0. " in done.stdout) == (0, True), done.stdout
    assert f"cargo install rpi-cli --version {tools.RPI_VERSION} " in done.stdout


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({"all_proxy": SOCKS}, "all_proxy"),
        ({"ALL_PROXY": "socks://127.0.0.1:1/", "http_proxy": "127.0.0.1:1"}, "ALL_PROXY"),
        ({"HTTPS_PROXY": SOCKS, "no_proxy": "127.0.0.1"}, "HTTPS_PROXY"),
        ({"https_proxy": "http://127.0.0.1:hunter2"}, "https_proxy"),
    ],
)
def test_doctor_names_the_proxy_that_keeps_rpi_from_starting_and_its_remedies_work(run, env, named):
    done = run("--doctor", env=env)
    assert (done.returncode, "hunter2" in done.stdout) == (1, False)
    assert f"FAIL  network:     rpi does not start, because {named} ".lower() in done.stdout.lower()
    for remedy in ({"no_proxy": "*"}, dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:1")):
        assert run("--doctor", env=env | remedy).returncode == 0


def test_doctor_blames_no_proxy_for_a_providers_bad_address(run, model, home):
    models = home.agent / "models.json"
    models.write_text(models.read_text().replace(model.url, "not a url"))
    assert f"Check each baseUrl in {models}" in run("--doctor", env={"https_proxy": "127.0.0.1:1"}).stdout


@pytest.mark.posix
def test_doctor_does_not_send_the_user_to_itself(run, home):
    home.wrap_rpi("echo out of luck >&2; exit 7")
    shown = run("--doctor").stdout
    assert ("FAIL  start:       rpi exited with status 7: out of luck" in shown, "--doctor" in shown) == (True, False)


@pytest.mark.linux
def test_doctor_tells_a_container_that_masks_proc_what_it_needs(home):
    """Container engines mask files by mounting over them, as this does."""
    masked = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    masked += ['mount --bind /dev/null /proc/uptime && exec "$@"', "sh", *tools.bridge_command(), "--doctor"]
    shown = subprocess.run(masked, cwd=home.project, env=home.env, capture_output=True, text=True).stdout
    assert ("masks parts of /proc" in shown, "--security-opt" in shown, "namespaces" in shown) == (True, True, False), (
        shown
    )
