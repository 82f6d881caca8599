import pytest

from ecoc_envs.text.commands import load_commands


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_loads_any_unicode_encoding_and_line_ending(encoding, ending, tmp_path):
    lines = ["north", "", " \t", "take  café\xa0", "save princess", "", ""]
    (tmp_path / "c").write_bytes(ending.join(lines).encode(encoding))
    assert load_commands(tmp_path / "c") == ("north", "take café", "save princess")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n \n", "holds no commands"),
        (b"north\ntake caf\xe9", "save it as UTF-8"),
        (b"north\n\nlook. SAVE", "line 3: .* write or read files"),
        (b"script on", "write or read files"),
        (b"look\\nsave", "backslash"),
        (b"a" * 199, "longer than 198"),
    ],
)
def test_rejects_invalid_file(data, message, tmp_path):
    (tmp_path / "c").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        load_commands(tmp_path / "c")


def test_rejects_missing_file():
    with pytest.raises(FileNotFoundError, match="no command list at north"):
        load_commands("north")
