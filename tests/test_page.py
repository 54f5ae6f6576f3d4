"""The site of a real run with a faulty implementation, in a real browser."""

import json
import re
import shutil

import pytest

from browser import open_report
from helpers import FEATURES, ROOT, Folder
from spectrobench.report.page import render
from spectrobench.store import gate_records, json_report
from spectrobench.store.archive import Archive
from test_formats import SWEEP, report

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]  # one worker, so that the fixtures are made once

MARKUP = "</script><img src=x onerror=alert(1)>"
SUITE = """
benchmarks:
  <b>x</b>:
    transform: spectrogram
    implementations:
      <i>mine</i>: {factory: "features:build", unsupported: &slow [other_shapes, second_order, ranks, float64]}
      broken: features:broken
      stock: {factory: "torchaudio.transforms:Spectrogram", unsupported: *slow}
    params: {n_fft: [64, 128, 1024]}
    input: {batch: 1, samples: 2000}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("site"))
    folder.write("spectrobench.yaml", SUITE)
    broken = f"\ndef broken(n_fft):\n    raise ValueError({MARKUP!r})\n"
    folder.write("features.py", FEATURES.format(fault="") + broken)
    folder.commit()
    folder.git("tag", "<b>v1</b>")
    folder.call("run", "--rounds", "1", "--case", "<i>mine</i>/n_fft=64")
    folder.write("features.py", FEATURES.format(fault="gradient") + broken)
    folder.commit()
    folder.call(
        "gate", "--baseline", "HEAD~1", "--case", "<i>mine</i>/n_fft=128", "--budget", "0.01", "--threshold", "500"
    )
    folder.call("run", "--rounds", "1", expect=1)
    return folder


@pytest.fixture
def opened(site, browser):
    """Return a function that opens the report at a view. Whatever a page gets wrong fails the test."""
    found = []

    def open_at(view="", path=site.path / ".asv/html/report.html", **options):
        found.append(open_report(browser, path, view=view, **options))
        return found[-1][0]

    yield open_at
    for page, problems in found:
        page.close()
        assert problems == []


@pytest.fixture
def page(opened):
    return opened()


@pytest.fixture(scope="module")
def untouched(site, browser):
    """One page serves all the tests that only read it."""
    page, problems = open_report(browser, site.path / ".asv/html/report.html")
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def made_up(opened, tmp_path):
    def open_archive(archive):
        (tmp_path / "report.html").write_text(render("demo", archive))
        return opened(path=tmp_path / "report.html")

    return open_archive


def ids(page, section="verification"):
    return page.locator(f"#{section} tbody td:first-child a").all_inner_texts()


def test_answer_comes_first_with_cause_picture_and_a_command_to_copy(opened):
    page = opened(permissions=["clipboard-read", "clipboard-write"])
    assert "4 of 9 cases failed" in page.inner_text("#answer .banner")
    failure = page.locator(".failure", has_text="gradient:").first
    assert "cause: the gradient is 1.01 times the right one" in failure.inner_text()
    assert failure.locator("img").evaluate("image => image.naturalWidth") > 500
    failure.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()").startswith("spectrobench verify spectrobench.yaml --case")


def test_gate_stands_beside_the_headline_with_intervals_that_lead_to_their_case(page):
    run, gate = (page.locator(f"#answer .{name}").bounding_box() for name in ("run", "gate"))
    assert run["y"] == gate["y"] and "INCOMPLETE" in page.inner_text(".gate .banner")
    assert "covers 1 of 9 cases" in page.inner_text(".gate .gap")
    assert [page.locator(f".gate .interval {part}").count() for part in ("circle", ".threshold")] == [3, 1]
    page.click(".gate .compared a")
    assert "Gate at commit" in page.inner_text("dialog") and "stft: {n_fft: 128" in page.inner_text("dialog")


def test_history_has_intervals_and_marks_the_commit_that_failed(untouched, site):
    card = untouched.locator("#history .card", has_text="mine</i>/n_fft=64/")
    assert re.search(r'failed at \w{7} "change" \(\d{4}-', card.inner_text())
    assert card.locator(".strip").text_content() == "▁✕"
    assert card.locator(".failed title").text_content() == f"{site.git('rev-parse', 'HEAD')[:7]}: fail"
    assert re.fullmatch(r"\w{7}: .+ \([\d.]+ to [\d.]+\)", card.locator(".series title").first.text_content())


def test_speed_ups_have_intervals_and_a_failed_implementation_has_a_row(untouched):
    rows = {row.split()[0]: row for row in untouched.locator("#speed tbody tr").all_inner_texts()}
    assert re.search(r"\(\d.\d\d to \d.\d\d\)", rows["<b>x</b>/stock/n_fft=128/cpu/float32"])
    assert "not timed together with" in rows["<b>x</b>/stock/n_fft=64/cpu/float32"]
    assert "not timed, so no ratio" in rows["<b>x</b>/broken/n_fft=64/cpu/float32"]


def test_time_charts_mark_failures_and_no_gpu_is_one_sentence(untouched):
    assert [untouched.locator(f"#time {part}").count() for part in (".chart", ".chart:first-child .failed")] == [3, 3]
    assert "no speed-up to show" in untouched.inner_text("#devices")


def test_view_is_in_the_url_and_back_keeps_fields_and_tables_in_step(page, opened):
    page.locator("[name=filter]").press_sequentially("mine")
    page.select_option("[name=verdict]", "failed")
    page.click("#verification tbody a")
    linked = opened("#" + page.url.partition("#")[2])
    assert linked.input_value("[name=filter]") == "mine" and ids(linked) == ids(page) and len(ids(page)) == 1
    assert "worst at row 0" in linked.inner_text("dialog")
    for text, count in (("mine", 1), ("mine", 3), ("", 9)):
        page.go_back()
        assert (page.input_value("[name=filter]"), len(ids(page)), page.is_visible("dialog")) == (text, count, False)


def test_filters_own_placeholder_finds_cases(page):
    page.fill("[name=filter]", page.get_attribute("[name=filter]", "placeholder"))
    assert len(ids(page)) == 3


def test_keyboard_sorts_opens_and_closes(page):
    page.locator("#verification th button").first.press("Enter")
    assert [each.split("n_fft=")[1].split("/")[0] for each in ids(page)] == ["64", "128", "1024"] * 3
    link = page.locator("#verification tbody a").first
    link.press("Enter")
    assert page.is_visible("dialog")
    page.keyboard.press("Escape")
    page.wait_for_function("!location.hash.includes('case=')")
    assert link.evaluate("link => link === document.activeElement")


def test_asvs_pages_are_linked_only_where_a_server_serves_them(page, site, browser):
    page.click("#verification tbody a")
    assert page.locator("a[href^='index.html']").count() == 0
    served = browser.new_page(offline=True)
    served.route("**/report.html", lambda route: route.fulfill(path=site.path / ".asv/html/report.html"))
    served.goto("http://localhost/report.html")
    served.click("#verification tbody a")
    whole, graph = (link.get_attribute("href") for link in served.locator("a[href^='index.html']").all())
    assert whole == "index.html" and re.split("[#?]", graph)[1] in site.json(".asv/html/index.json")["benchmarks"]


def test_users_markup_stays_text_here_and_on_asvs_pages(untouched, site):
    assert MARKUP in untouched.inner_text("#answer")
    assert "<i>mine</i>, cpu" in untouched.locator("#time .legend").first.text_content()
    assert untouched.locator("main img:not(.picture), main i, main h3 b, main td b").count() == 0
    index = site.json(".asv/html/index.json")
    assert "<" not in json.dumps([index["benchmarks"], index["tags"]])
    assert len(index["tags"]) == 1


def test_on_a_dark_phone_nothing_scrolls_sideways(opened):
    page = opened(width=375, color_scheme="dark")
    widths = "[document.documentElement, ...document.querySelectorAll('.scroll')].map(each => each.scrollWidth)"
    assert max(page.evaluate(widths)) <= 375
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"


def test_speed_up_with_copies_shows_at_one_size_and_the_crossover_over_several(made_up):
    one = made_up(Archive([report(*(verdict for verdict in SWEEP if verdict.case.batch == 4))], {}, [], {}))
    drawn = one.locator("#devices .chart").first.locator(".series title").all_text_contents()
    assert drawn == ["batch 4: 2.00 times faster", "batch 4, with copies: 2.00 times slower"]
    assert made_up(Archive([report(*SWEEP)], {}, [], {})).locator("#devices td").all_inner_texts()[-2:] == ["4", "16"]


def test_records_of_the_first_release_show_whole(made_up):
    run, gate = (ROOT / "tests/format_1" / name for name in ("run.verdicts", "gate.json"))
    stored, history = json_report.read(run), [json_report.read_summary(run)]
    page = made_up(Archive([stored], {stored.machine: history}, [gate_records.read(gate).report], {}))
    assert set(ids(page)) == {verdict.id for verdict in stored.cases if verdict.status != "skipped"}
    assert set(ids(page, "time")) == {verdict.id for verdict in stored.cases if verdict.speed.timings}
    assert (
        "Wall time" in page.inner_text("#history") and "n_fft" in page.inner_text("#benchmarks") and ids(page, "gate")
    )


@pytest.fixture
def copy(site, folder):
    shutil.copytree(site.path, folder.path, dirs_exist_ok=True)
    return folder


def test_copied_machines_stand_side_by_side_and_bad_records_are_named(copy, browser):
    results = copy.path / ".asv/results"
    (results / "other").mkdir()
    for path in set(results.glob("host/*")) - set(results.glob(f"host/{copy.git('rev-parse', 'HEAD')[:8]}*")):
        (results / "other" / path.name).write_text(path.read_text().replace('"host"', '"other"'))
    (results / "host/cut.verdicts").write_text('{"schema": 1, "cases": [')
    (results / "host/future.verdicts").write_text('{"schema": 99}')
    (results / "host/12345678-env.json").write_text("[]")
    assert "future.verdicts: written in format 99" in copy.call("publish")
    page, problems = open_report(browser, copy.path / ".asv/html/report.html")
    assert [text.split()[-1] for text in page.locator(".run .banner").all_inner_texts()] == ["host", "other"]
    ages = page.locator(".run .age").all_inner_texts()
    assert ["1 commit behind" in text for text in ages] == [False, True] and "ago)" in ages[0]
    page.select_option("[name=machine]", "other")
    assert "machine=other" in page.url and len(ids(page)) == 1 and "covers 1 of 9" in page.inner_text(".run:visible")
    assert all(
        name in page.inner_text("#answer") for name in ("cut.verdicts: damaged", "future.verdicts", "12345678-env.json")
    )
    assert sorted(copy.json(".asv/html/index.json")["machines"]) == ["host", "other"]
    assert problems == []


@pytest.mark.parametrize(
    ("damage", "warning"),
    [
        ("rm *.verdicts", "have no verdict that lets them count"),
        ("rm machine.json", "machine.json: missing"),
        ("""sed -i 's/"params": {/&"odd": [1], /' *-*.json""", ".json: damaged"),
        ("""sed -i 's/\\["64"/[["64"]/' *-*.json""", ".json: damaged"),
    ],
)
def test_timings_without_a_sound_record_are_named_and_left_out(copy, damage, warning):
    assert copy.shell(f"cd .asv/results/host; {damage}").returncode == 0
    assert warning in copy.call("publish")
    assert warning in copy.page()
    graphs = [json.loads(path.read_text()) for path in copy.path.glob(".asv/html/graphs/arch*/**/*time_forward.json")]
    assert not [value for graph in graphs for _, values in graph for value in values or () if value]


def test_failed_publish_leaves_results_and_the_old_site_whole(copy):
    def snapshot():
        return {
            path: path.read_bytes()
            for path in (copy.path / ".asv").rglob("*")
            if path.is_file() and path.suffix != ".lock"
        }

    before = snapshot()
    copy.write(
        "asv.conf.json",
        json.dumps(
            {
                "version": 1,
                "repo": ".",
                "plugins": [".spectrobench.timing.plugin"],
                "branches": ["gone"],
                "results_dir": ".asv/results",
                "html_dir": ".asv/html",
            }
        ),
    )
    copy.call("publish", expect=4)
    assert snapshot() == before
