"""The page as headless Chromium lays it out."""

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from support.pages import framed, in_chromium, needs_chromium, parse, text

MARKUP = """"'></style></title></svg><script>ran=1</script><img src=x onerror=ran=1>{{7*7}}&lt;"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A dataset with markup in every text that reaches the page."""
    features = {
        "image": F.Image(),
        "mask": F.LabeledImage(labels=["background", MARKUP]),
        "objects": F.Sequence({"box": F.BBoxFeature(), "label": F.ClassLabel(names=[MARKUP, "b"])}),
        "sound": F.Audio(sample_rate=8000),
        MARKUP: F.Text(doc=MARKUP),
        "long_" * 30: F.Scalar("int64", optional=True),
    }
    rows = [
        {
            "image": np.full((100, 200, 3), 50 + n, np.uint8),
            "mask": np.ones((100, 200), np.uint8),
            "objects": [{"box": [0.2, 0.1, 0.8, 0.5], "label": 0}],
            "sound": np.arange(4000),
            MARKUP: MARKUP + "\0\u202e" + "x" * 200,
            "long_" * 30: n * 10**17 or None,
        }
        for n in range(6)
    ]
    path = tmp_path_factory.mktemp("report") / "<b>&'data"
    splits = {"train": rows[:3], "validation": rows[3:5], "test": rows[5:]}
    rl.write(path, splits, features=features, name="data", description=MARKUP, license=MARKUP)
    return rl.show(path)


def test_data_stays_text_and_nothing_is_fetched(report):
    page = parse(report.html)
    assert not {"script", "link", "iframe"} & {element.tag for element in page.iter()}
    for element in page.iter():
        assert not [name for name in element.attrib if name.startswith("on")]
        assert element.get("src", "data:").startswith("data:")
        assert element.get("href", "#").startswith("#")
    assert "url(" not in report.html
    assert MARKUP + r"\x00\u202e" in text(page)


@needs_chromium
def test_layout_wide_and_narrow(report, tmp_path):
    script = """
    return [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
      const edges = selector => page.querySelector(selector).getBoundingClientRect();
      const image = edges(".picture img"), box = edges(".outline"), root = page.documentElement;
      const tops = [...page.querySelectorAll(".card")].map(card => card.offsetTop);
      return {
        overflow: root.scrollWidth - root.clientWidth,
        aspect: image.width / image.height,
        box: [(box.x - image.x) / image.width, (box.y - image.y) / image.height,
              box.width / image.width, box.height / image.height],
        images: [...page.images].map(each => each.naturalWidth),
        seconds: [...page.querySelectorAll("audio")].map(each => each.duration),
        columns: tops.filter(top => top == tops[0]).length,
        bars: edges(".chart path").height,
      };
    });
    """
    body = framed(report.html, 1280) + framed(report.html, 360)
    wide, narrow = in_chromium(tmp_path, body, script)
    assert (wide["columns"], narrow["columns"]) == (4, 1)
    for seen in (wide, narrow):
        assert seen["overflow"] == 0
        assert seen["aspect"] == pytest.approx(2, abs=0.01)
        assert seen["box"] == pytest.approx([0.1, 0.2, 0.4, 0.6], abs=0.005)
        assert seen["images"] == [200] * 12
        assert seen["seconds"] == [0.5] * 6
        assert seen["bars"] > 20


@needs_chromium
@pytest.mark.parametrize("dark", [False, True])
def test_in_a_notebook_styles_stay_apart_and_no_data_runs(report, tmp_path, dark):
    host = "<div class=card><h1>a</h1><table class=rows><tr><td class=note>b</table></div>"
    body = (
        "<style>.output table tr td { letter-spacing: 5px }</style>"
        f"<div id=host>{host}</div><div class=output>{report._repr_html_()}</div>"
    )
    script = """
    const styles = () => [...host.querySelectorAll("*")].map(getComputedStyle)
      .map(style => [...style].map(name => style.getPropertyValue(name))).join();
    const report = document.querySelector(".rl-report"), own = getComputedStyle(report);
    const seen = {
      ran: window.ran ?? 0,
      text: report.querySelector(".description").textContent,
      spacing: getComputedStyle(report.querySelector("td")).letterSpacing,
      ink: +own.color.match(/\\d+/), paper: +own.backgroundColor.match(/\\d+/),
    };
    const beside = styles();
    report.querySelector("style").remove();
    return {...seen, leaked: beside != styles()};
    """
    body += "<style>html { overflow-y: scroll }</style>"
    seen = in_chromium(tmp_path, body, script, dark=dark)
    assert (seen["ran"], seen["text"], seen["leaked"]) == (0, MARKUP, False)
    assert seen["spacing"] == "normal"
    assert (seen["ink"] - seen["paper"]) * (1 if dark else -1) > 180
