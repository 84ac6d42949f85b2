from bridge.config import configure


def test_a_config_that_is_logged_shows_no_secret(tmp_path):
    config = configure(env={"HOME": str(tmp_path), "SOME_TOKEN": "hunter2"}, rpi_args=["--some-flag=hunter2"])
    assert "hunter2" not in f"{config} {config!r} {[config]}"
