import json
import os
import re
import sys
from pathlib import Path

import pytest

import guides
from helpers import ROOT, programs
from spectrobench.stages import STAGES
from spectrobench.suite.checks import CHECKS, FEATURES
from spectrobench.suite.json_schema import json_schema
from spectrobench.suite.load import load
from spectrobench.suite.modes import MODES, PLAIN
from spectrobench.transforms.named import NAMED

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(text, id=f"{page.name}-{index}")
    for page in PAGES
    for index, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("text", EXAMPLES)
def test_suite_example_loads(text, tmp_path):
    import soundfile

    soundfile.write(tmp_path / "speech.wav", [0.1] * 100, 16000)
    (tmp_path / "suite.yaml").write_text(text)
    assert load(tmp_path / "suite.yaml").cases


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_local_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (name, anchor)


@pytest.mark.slow
@pytest.mark.parametrize(("page", "ending"), [("library", "1 with a known issue"), ("release", "times slower")])
def test_guide_works_as_it_is_written(folder, page, ending):
    folder.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{folder.env['PATH']}"
    assert re.search(ending, guides.follow(folder.path, programs(), folder.env, ROOT / f"docs/{page}.md"))


@pytest.mark.slow
def test_readmes_first_example_prints_what_it_shows(folder):
    folder.write("README.md", (ROOT / "README.md").read_text().partition("## Install")[0])
    assert "1 passed, 1 failed" in guides.follow(folder.path, programs(), folder.env, folder.path / "README.md")


def test_every_environment_variable_is_documented():
    source = "".join(path.read_text() for path in (ROOT / "verify").rglob("*.py"))
    internal = {"SPECTROBENCH_PLAN", "SPECTROBENCH_SCRATCH"}
    documented = set(re.findall(r"SPECTROBENCH_\w+", (ROOT / "docs/environment.md").read_text()))
    assert set(re.findall(r"SPECTROBENCH_\w+", source)) - internal <= documented


def test_every_key_is_documented():
    suite = json.loads(json_schema())
    keys = {key for section in [suite, *suite["$defs"].values()] for key in section["properties"]}
    pages = "suites", "front-ends", "implementations", "training", "references"
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages)
    assert [key for key in keys if not re.search(rf"\b{key}\b", text)] == []


def test_table_of_stages_gives_each_ones_keys():
    text = (ROOT / "docs/front-ends.md").read_text()
    for stage in STAGES:
        (keys,) = re.findall(rf"^\| `{stage.word()}` \| (.*?) \|", text, re.MULTILINE)
        assert set(re.findall(r"`(\w+)`", keys)) == set(stage.key_names())


def table(page, title):
    """The last cell of each row, by the names in its first."""
    text = (ROOT / "docs" / page).read_text().partition(f"\n| {title} |")[2].partition("\n\n")[0]
    rows = [line.split(" | ") for line in text.splitlines()[2:]]
    return {name: row[-1] for row in rows for name in re.findall(r"`(\w+)`", row[0])}


def test_table_of_checks_asks_the_catalogues_questions_in_its_order():
    rows = table("checks.md", "Check")
    assert list(rows) == list(CHECKS)
    assert [name for name, text in rows.items() if not text.startswith(CHECKS[name].asks)] == []


def test_tables_of_modes_transforms_and_features_are_complete():
    assert table("timing.md", "Mode").keys() == MODES.keys()
    assert table("suites.md", "Transform").keys() == NAMED.keys()
    assert table("implementations.md", "`unsupported`").keys() == {*FEATURES, *MODES} - {PLAIN.name}


def test_each_hint_names_a_feature_that_its_check_needs_and_a_suite_can_declare():
    hinted = [question for question in CHECKS.values() if question.hint]
    assert hinted
    assert all(question.hint in question.needs and question.hint in FEATURES for question in hinted)
