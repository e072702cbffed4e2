import pytest

from podbay_toolkit.setup.routes import routes_to


@pytest.mark.parametrize(
    ("address", "keys", "tried"),
    [
        ("https://me@example.org/r", ["own-key"], ["https://me@example.org/r"]),
        ("me@example.org:r", [], ["me@example.org:r"]),
        ("git@github.com:o/r.git", [], ["https://github.com/o/r.git"]),
        (
            "ssh://git@ssh.github.com:443/o/r",
            ["own-key"],
            ["ssh://git@ssh.github.com:443/o/r", "https://github.com/o/r"],
        ),
        ("git@ssh.dev.azure.com:v3/o/p/r", [], ["https://dev.azure.com/o/p/_git/r"]),
        ("me@example.org:r", ["own-key", "deploy-key"], ["me@example.org:r"] * 2),
    ],
)
def test_ssh_is_tried_with_each_key_and_then_https(tmp_path, monkeypatch, address, keys, tried):
    monkeypatch.setenv("PODBAY_CONTROL", str(tmp_path))
    (tmp_path / "git").mkdir()
    for name in keys:
        (tmp_path / "git" / name).touch()
    assert [route.address for route in routes_to(address)] == tried
