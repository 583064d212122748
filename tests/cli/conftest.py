"""Running the command in a folder of its own, which holds five.csv."""

import json
from pathlib import Path

import pytest
from five_rows import FIVE

from gpupca.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("five.csv").write_text(FIVE)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*argv):
        status = main(argv)
        out, err = capsys.readouterr()
        assert status == 0, err
        return out

    return run


@pytest.fixture
def fits(run):
    return lambda *argv: json.loads(run("fit", *argv, "--json"))["fits"]


@pytest.fixture
def refused(capsys, folder):
    """The one line of error, once it is seen that no file has appeared or changed."""

    def refused(*argv):
        before = {path: path.read_bytes() for path in folder.iterdir()}
        assert main(argv) == 1
        out, err = capsys.readouterr()
        assert out == ""
        assert err.count("\n") == 1
        assert {path: path.read_bytes() for path in folder.iterdir()} == before
        return err

    return refused
