"""The page, and the Markdown as a real renderer shows it, in Chromium."""

from pathlib import Path

import pytest
from selenium.webdriver.support.wait import WebDriverWait

from support import project
from support.browser import DESKTOP_SIZE, PHONE_SIZE, console_errors, open_page, scrolls_sideways
from support.project import armdyno
from support.runs import LOCAL, PHONE, write_run

GITHUB_MARKDOWN = ["cmark-gfm", "--unsafe", "-e", "table", "-e", "strikethrough", "-e", "autolink"]
MARKUP = "</title></p><u>\"x\" 'y' &amp; *a* _b_ `c` ~~d~~ [e](f) | {0} \\ http://localhost/g www.example.invalid"


def report_url(*runs):
    return Path(armdyno("report", *runs, "--out", runs[0], "--json").json["html"]).as_uri()


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def boxes(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.getBoundingClientRect().toJSON())"
    return page.execute_script(script, selector)


def click(page, selector):
    page.find_element("css selector", selector).click()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    return report_url(write_run(tmp_path_factory.mktemp("run"), devices=[PHONE], screened=300))


def test_the_page_opens_on_the_summary_has_every_section_and_loads_nothing_else(url):
    page = open_page(url)
    assert boxes(page, ".command")[0]["bottom"] < DESKTOP_SIZE[1]
    assert texts(page, "h3") == [
        "Speed against quality",
        "Where the speed comes from",
        "Prefill and decode",
        "Memory against free RAM",
        "Speed and heat over time",
        "Share of the ceiling",
        "Quality of each file",
        "The recipe",
        "Answers beside the original's",
        "Every trial",
    ]
    assert page.execute_script("return performance.getEntriesByType('resource')") == []
    assert console_errors(page) == []


@pytest.mark.parametrize("size", [DESKTOP_SIZE, (768, 1024), PHONE_SIZE, (320, 640)])
def test_it_fits_the_width_and_the_names_of_points_do_not_overlap(url, size):
    page = open_page(url, size=size)
    page.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
    assert not scrolls_sideways(page)
    names = boxes(page, ".tradeoff .name")
    assert len(names) == 5
    for i, a in enumerate(names):
        for b in names[:i]:
            assert a["right"] <= b["left"] or b["right"] <= a["left"] or abs(a["top"] - b["top"]) >= a["height"] - 1


def test_the_charts_are_drawn_to_scale(url):
    page = open_page(url)
    widths = [box["width"] for box in boxes(page, ".speeds figure:last-child .fill")]
    speeds = [float(text.split()[0]) for text in texts(page, ".speeds figure:last-child .bar b")]
    assert [width / widths[0] for width in widths] == pytest.approx([speed / speeds[0] for speed in speeds], abs=0.01)
    allowed, pick = boxes(page, ".allowed")[0], boxes(page, "circle.pick")[0]
    assert (pick["x"] + pick["width"] / 2 - allowed["x"]) / allowed["width"] == pytest.approx(0.041 / 0.05, abs=0.01)
    assert len(boxes(page, ".sustained polyline")) == 4
    assert len(boxes(page, "figure .recipe i")) == 1 + 32 * 7


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_systems_theme_until_switched(url, scheme):
    page = open_page(url, scheme=scheme)

    def is_dark():
        colour = page.execute_script("return getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    assert is_dark() == (scheme == "dark")
    click(page, "#theme")
    assert is_dark() != (scheme == "dark")


def test_the_command_is_copied_exactly(url):
    page = open_page(url)
    page.execute_cdp_cmd("Browser.grantPermissions", {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]})
    click(page, ".copy")
    copied = WebDriverWait(page, 60).until(lambda _: page.execute_script("return navigator.clipboard.readText()"))
    assert copied == "llama-server -m model.gguf -t 1 -tb 1 -fa on -c 2048 -np 1 --cache-ram 0"


def test_trials_sort_by_value_with_unknown_figures_last(url):
    page = open_page(url)
    column = texts(page, ".trials th").index("First token") + 1
    for descending in (False, True):
        click(page, f".trials th:nth-child({column})")
        *known, last = [text.strip() for text in texts(page, f".trials td:nth-child({column})")]
        seconds = [float(text.split()[0]) / (1000 if text.endswith("ms") else 1) for text in known]
        assert len(seconds) == 307 and seconds == sorted(seconds, reverse=descending)
        assert last == "–"


def test_a_merged_page_shows_every_summary_and_unfolds_the_evidence(tmp_path):
    runs = [
        write_run(tmp_path / "a", model="A", devices=[PHONE, LOCAL]),
        write_run(tmp_path / "b", model="B", devices=[PHONE | {"emulated": True}]),
        write_run(tmp_path / "c", model="C" * 200, finished=False),
    ]
    page = open_page(report_url(*runs), size=PHONE_SIZE)
    assert texts(page, ".overview td:first-child") == ["A", "A", "B", "C" * 200]
    assert [command.is_displayed() for command in page.find_elements("css selector", ".command")] == [True] * 3
    plot = page.find_element("css selector", ".plot")
    assert not plot.is_displayed()
    click(page, ".evidence > summary")
    assert plot.is_displayed()
    assert not scrolls_sideways(page) and console_errors(page) == []


def with_markup_everywhere(run):
    run.update(model=MARKUP, created=MARKUP, versions={MARKUP: MARKUP})
    run["files"][0].update(name=MARKUP, method=MARKUP, tensors=[{"name": MARKUP, "type": MARKUP, "bytes": 1}])
    run["devices"][0]["facts"]["name"] = MARKUP
    run["devices"][0]["shares"][0].update(factor=MARKUP, to=MARKUP)
    for trial in run["trials"]:
        trial.update(build=MARKUP, model=trial["model"].replace("armdyno", MARKUP))
    run["trials"][-1]["status"] = f"{MARKUP}\n\n# {MARKUP}\x1b[2J"
    answer = {"prompt": MARKUP, "original": f"```\n{MARKUP}\n````\n{MARKUP}", "quantized": MARKUP}
    run["recommendation"].update(model=MARKUP, answers=[answer])
    run["recommendation"]["devices"][0].update(build=MARKUP, rule=MARKUP, llama_args=[MARKUP])


def test_names_and_answers_stay_text_in_the_page_the_markdown_and_the_terminal(tmp_path):
    page = open_page(report_url(write_run(tmp_path, edit=with_markup_everywhere)))
    assert texts(page, "u") == [] and console_errors(page) == []
    assert page.title == f"{MARKUP} · armdyno"
    assert texts(page, ".summary h2") == texts(page, ".answer h4") == [MARKUP]
    assert page.find_element("css selector", "figure .recipe i").get_attribute("title") == f"{MARKUP}: {MARKUP}"

    page = open_page("about:blank")
    rendered = project.run([*GITHUB_MARKDOWN, tmp_path / "report.md"]).out
    page.execute_script("document.body.innerHTML = arguments[0]", rendered)
    assert texts(page, "u, em, s, a, :not(pre) > code") == []
    assert texts(page, "h1") == [MARKUP]
    assert texts(page, "table:last-of-type tr:last-child td:last-child") == [f"{MARKUP} # {MARKUP}[2J"]
    assert texts(page, "pre")[-2:] == [f"```\n{MARKUP}\n````\n{MARKUP}\n", f"{MARKUP}\n"]

    assert "\x1b" not in armdyno("report", tmp_path).out
