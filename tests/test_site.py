"""What publishing may replace, what it may reveal, and which results it draws as one series."""

import base64
import json
import shutil
from dataclasses import replace
from urllib.parse import quote

import pytest

from asv_in_process import call_asv
from helpers import FEATURES, SUITE, Folder, adopt
from spectrobench.report.privacy import PathHider
from spectrobench.results.check import Picture

pytestmark = pytest.mark.xdist_group("published")  # one worker, so that the fixture is made once

BROKEN = """
import pathlib

def broken(n_fft):
    print("loading", pathlib.Path.home() / "weights.pt")
    raise OSError(f"no model in {pathlib.Path.home()}")
"""


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """A run and a gate of a suite beside the repository, with the home folder in all that can hold text."""
    home = tmp_path_factory.mktemp("alice")
    folder = Folder(home)
    adopt(folder)
    folder.configure(repo=str(folder.path), project_url=str(folder.path), matrix={"env": {"DATA": [f"{home}/data"]}})
    folder.commit()
    folder.write("../my suites/outside.py", FEATURES.format(fault="gradient") + BROKEN)
    implementations = '{broken: "outside:broken", mine: {factory: "outside:build"'
    folder.write("../my suites/s.yaml", SUITE.replace('{mine: {factory: "mylib.features:build"', implementations))
    folder.call("run", home / "my suites/s.yaml", "--rounds", "1", "--no-turns", expect=1)
    folder.call("gate", home / "my suites/s.yaml", "--case", "broken/n_fft=64", expect=1)
    (folder.path / ".asv/results/host/unreadable.verdicts").mkdir()
    folder.call("publish")
    return folder


@pytest.fixture
def published(first_run, folder):
    """A copy that belongs to another user."""
    shutil.copytree(first_run.path, folder.path, dirs_exist_ok=True)
    folder.configure(repo=".")
    return folder


def files_that_name(home, site):
    """The home's last part is looked for, since asv respells a path in the names of its graphs."""
    found = []
    for path in site.rglob("*"):
        content = str(path.relative_to(site)).encode() + (path.read_bytes() if path.is_file() else b"")
        if f"{home.parent.name}/{home.name}".encode() in content.replace(b"%2F", b"/").replace(b"_", b"/"):
            found.append(path)
    return found


@pytest.mark.slow
def test_site_does_not_name_the_home_folder(first_run):
    assert files_that_name(first_run.path.parent, first_run.path / ".asv/html") == []
    assert files_that_name(first_run.path.parent, first_run.path / ".asv/results") != []
    page = first_run.page().replace("&#39;", "'")
    assert all(text in page for text in ("loading ~/weights.pt", "no model in ~", "verify ~/'my suites/s.yaml'"))


@pytest.mark.slow
def test_site_does_not_name_the_home_folder_in_another_users_records(published, first_run):
    published.call("publish")
    assert files_that_name(first_run.path.parent, published.path / ".asv/html") == []
    assert "/weights.pt" in published.page()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at /data/me/lib/x.py:3 and /data/me.", "at ~/lib/x.py:3 and ~."),
        ("No such file: '/home/bob/a b.wav'", "No such file: '~/a b.wav'"),
        ("cc -I/Users/bob/include\\n/root/x file:///home/bob", "cc -I~/include\\n~/x file://~"),
        (f"mel/mine/file={quote('/data/me/x', safe='')}/cpu", "mel/mine/file=~%2Fx/cpu"),
        ("home/root/n_fft=64/cpu <b>x</b>/home/y a / b https://host.example/home/bob", None),
    ],
)
def test_paths_are_hidden_and_other_text_stays(monkeypatch, text, shown):
    monkeypatch.setenv("HOME", "/data/me")
    assert PathHider().in_text(text) == (shown or text)


def test_hidden_paths_stay_apart_and_a_pictures_cells_stay_whole():
    hider = PathHider()
    one, other = hider.within(["/scratch/bob/lib", "/scratch/eve/lib"])
    assert one != other and "scratch" not in one + other
    assert hider.in_text("mel/file=%2Fscratch%2Fbob%2Flib/cpu") == f"mel/file={quote(one, safe='')}/cpu"
    picture = Picture("on /home/bob/x.wav", ("a", "b"), (1, 3), "/home/bob/AA", "", "")
    assert len(base64.b64decode(picture.cells)) == 9
    assert hider.within(picture) == replace(picture, title="on ~/x.wav")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["src", ".", ".asv", "spectrobench.yaml", "pages"])
def test_folder_that_is_not_a_site_is_refused_before_anything_runs(published, name):
    published.write("pages/index.html", "mine")
    published.write("pages/report.html", "mine")
    published.configure(html_dir=name)
    before = {path: path.read_bytes() for path in published.path.rglob("*") if path.is_file()}
    for command in ("run", "publish"):
        assert f'"html_dir" names {name}' in published.call(command, expect=2)
    assert {path: path.read_bytes() for path in published.path.rglob("*") if path.is_file()} == before


@pytest.mark.slow
def test_bare_asv_refuses_a_folder_that_is_not_a_site(published):
    assert "is not part of a site" in call_asv(published, "publish", "--html-dir", "src", expect=2)
    assert (published.path / "src/mylib/features.py").exists()


@pytest.mark.slow
def test_what_the_user_added_to_a_site_is_kept_and_old_graphs_are_not(published):
    for name in ("CNAME", ".git/HEAD", "graphs/stale.json"):
        published.write(f".asv/html/{name}", "mine")
    published.call("publish")
    site = published.path / ".asv/html"
    assert (site / "CNAME").read_text() == (site / ".git/HEAD").read_text() == "mine"
    assert not (site / "graphs/stale.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "series"),
    [
        ({"os": "Linux 6.11.0-1018-azure"}, 1),
        ({"os": "Linux 6.11.0-1018-azure", "ram": "16374632"}, 1),
        ({"ram": "32749256"}, 2),
        ({"cpu": "another"}, 2),
    ],
)
def test_kernel_update_does_not_split_a_series_but_other_hardware_does(published, other, series):
    results = published.path / ".asv/results/host"
    (path,) = results.glob("worktree-*.json")
    stored, verdicts = json.loads(path.read_text()), json.loads(path.with_suffix(".verdicts").read_text())
    path.unlink()
    path.with_suffix(".verdicts").unlink()
    for commit, params in zip(published.git("rev-list", "HEAD").split(), [{}, other], strict=True):
        params = stored["params"] | {"os": "Linux 6.8.0-1021-azure", "ram": "16374628"} | params
        copy = results / path.name.replace("worktree", commit[:8])
        copy.write_text(json.dumps(stored | {"commit_hash": commit, "params": params}))
        copy.with_suffix(".verdicts").write_text(json.dumps(verdicts | {"commit": commit, "uncommitted": False}))
    published.call("publish")
    graphs = list(published.path.glob(".asv/html/graphs/arch*/**/spec.mine.time_forward.json"))
    assert [len(json.loads(graph.read_text())) for graph in graphs] == [2 // series] * series
