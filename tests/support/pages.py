"""Reports as parsed pages, and in a browser."""

import base64
import html
import html.parser
import io
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest

import recordloom as rl

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")


class _Parser(html.parser.HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = ElementTree.TreeBuilder()
        self.builder.start("page", {})

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, {name: value or "" for name, value in attributes})
        if tag in ("img", "input", "link", "meta"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def parse(markup):
    parser = _Parser()
    parser.feed(markup)
    parser.close()
    return parser.builder.end("page")


def of_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def text(element):
    return " ".join(" ".join(element.itertext()).split())


def report_of(folder, features, options=None, **splits):
    rl.write(folder / "data", splits, features=features)
    return rl.show(folder / "data", **options or {})


def page_of(folder, features, options=None, **splits):
    return parse(report_of(folder, features, options, **splits).html)


def section(page, path):
    """The part of a page that is about one feature."""
    (found,) = (each for each in of_class(page, "feature") if text(each.find(".//h3")) == path)
    return found


def ranges(page, path):
    """By the title of each histogram, the minimum, mean and maximum of each split."""
    return {
        text(table.find("thead/tr/th")): [
            [text(cell) for cell in row[-3:]] for row in table.findall("tbody/tr")[:-1]
        ]
        for table in of_class(section(page, path), "distribution")
    }


def balance(page, path):
    """Each class's count in each split."""
    return {
        text(row[0]): [int(share.get("title").replace(",", "")) for share in row[1:]]
        for row in of_class(section(page, path), "class")[1:]
    }


def boxes(element):
    """The label, left, top, width and height of each box that is drawn, in percent."""
    return [
        (text(box), *map(float, re.findall(r"([\d.]+)%", box.get("style"))))
        for box in of_class(element, "outline")
    ]


def content(element):
    """The file in an element's `src`."""
    return io.BytesIO(base64.b64decode(element.get("src").partition(",")[2]))


def pixels(element):
    return np.asarray(PIL.Image.open(content(element)))


def in_chromium(folder, body, script, *, dark=False):
    """What the JavaScript function body `script` returns, once a page with `body` has loaded."""
    page = folder / "probe.html"
    answer = f"document.title = JSON.stringify((() => {{{script}}})())"
    page.write_text(
        f"<!doctype html><meta charset=utf-8><title></title>"
        f"<script>onload = () => {{{answer}}}</script>{body}",
        "utf-8",
    )
    command = [
        CHROMIUM,
        "--headless",
        *CHROMIUM_FLAGS,
        f"--user-data-dir={folder / 'profile'}",
        f"--blink-settings=preferredColorScheme={0 if dark else 1}",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        "--dump-dom",
        page.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom, re.DOTALL)[1]))


def framed(markup, width):
    """A whole page in a window of this width."""
    return f'<iframe width={width} height=900 srcdoc="{html.escape(markup)}"></iframe>'
