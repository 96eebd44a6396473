import sys
from types import SimpleNamespace

from vecrl.support.own_code import is_library


def test_a_package_that_pip_put_in_any_folder_is_a_library(tmp_path, monkeypatch):
    (tmp_path / "installed-1.0.dist-info").mkdir()
    for name in ("installed", "written"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(__file__=str(tmp_path / name / "__init__.py")))
    assert (is_library("installed.part"), is_library("written.part")) == (True, False)
