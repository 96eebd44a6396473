import pytest

from vecrl.cli.columns import aligned


@pytest.mark.parametrize("terminal", ["dumb", "xterm"])
def test_cells_stay_whole_and_plain_on_a_narrow_terminal(monkeypatch, terminal):
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": terminal}.items():
        monkeypatch.setenv(name, value)
    long = "word " * 100 + "end"
    assert aligned([["  [bold]a", ":smile:", ""], ["", "1", long]]).splitlines() == [
        "  [bold]a  :smile:",
        f"           1        {long}",
    ]


def test_wide_and_escaped_characters_keep_the_columns_straight():
    assert aligned([["左脚", "1"], ["\x1b", "2"], ["a", "3"]]).splitlines() == ["左脚  1", "\\x1b  2", "a     3"]
