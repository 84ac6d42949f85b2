"""Logging in, and settings that cannot work, in real Zed."""

import json


def test_a_bad_variable_is_shown(zed):
    zed.env["RPI_ACP_APPROVAL_TIMEOUT"] = "2h"
    request, *_ = zed.start().do("new thread", until=lambda: zed.wire.answered("initialize"))
    assert "RPI_ACP_APPROVAL_TIMEOUT must be" in request.response["error"]["message"]
    zed.screenshot("failed")


def test_logging_in_from_the_highlighted_button(zed, home):
    home.log_out()
    zed.args = ["--model", "gateway/org/plain", "--append-system-prompt", "Don't be $long; ever"]
    assert zed.start().new_thread().response["error"]["code"] == -32000
    zed.screenshot("asked")
    zed.click(1200, 845)  # Zed has no key for it.
    zed.until(lambda: zed.is_running("--setup"), "the login")
    zed.screenshot("providers")
    zed.press("Return")
    zed.until(lambda: zed.is_running("login"), "rpi's question")
    zed.rest()
    mark = zed.wire.mark()
    zed.type("typed-key\n")
    (opened,) = zed.until(lambda: zed.wire.answered("session/new", since=mark), "a session")
    assert opened.result["sessionId"]
    assert json.loads((home.agent / "auth.json").read_text())["gateway"]["key"] == "typed-key"
    zed.screenshot("logged in")
