import contextlib
import threading

import flask
import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

import recordloom as rl
from recordloom.browse.scans import QueryScan
from support.browsing import MARKUP, app_of, write_episodes
from support.pages import CHROMIUM, CHROMIUM_FLAGS, needs_chromium

pytestmark = needs_chromium
expect.set_options(timeout=15_000)


@contextlib.contextmanager
def served(app):
    # Waitress cannot be stopped from another thread; the test of the command runs it.
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    errors = []
    with contextlib.closing(browser.new_page()) as page:
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


@pytest.fixture(scope="module")
def site(pets_with_media):
    with served(app_of(pets_with_media)) as address:
        yield address


def press(page, key):
    """A key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def test_by_keyboard_from_a_wrong_condition_to_one_example(page, site):
    page.goto(site)
    page.keyboard.press("/")
    page.keyboard.type("label = 'dgo'")
    press(page, "Enter")
    expect(page.locator(".query #error")).to_contain_text("no class 'dgo'")
    page.fill("#where", "label != 'cat'")
    press(page, "Enter")
    expect(page.locator("#count")).to_contain_text("of 40 matching")
    press(page, "ArrowRight")
    for key in "jjjk":
        page.keyboard.press(key)
    press(page, "Enter")
    expect(page.locator("h1")).to_have_text("train #38")
    for key, overlay in ("b", ".outline"), ("m", ".mask"):
        expect(page.locator(overlay).first).to_be_visible()
        page.keyboard.press(key)
        expect(page.locator(overlay).first).to_be_hidden()
    assert page.url.endswith("hide=boxes%2Cmasks")
    play = "async sound => { sound.muted = true; await sound.play(); return sound.duration }"
    assert page.locator("audio").evaluate(play) == pytest.approx(0.2)
    page.keyboard.press("g")
    page.keyboard.type("7")
    press(page, "Enter")
    expect(page.locator("h1")).to_have_text("train #7")
    expect(page.locator(".values").first).to_contain_text(MARKUP)
    assert page.evaluate("window.ran") is None


def test_clicks_on_a_class_and_a_bar_combine(page, site):
    page.goto(site)
    page.locator("a.class", has_text="dog").first.click()
    expect(page.locator("#count")).to_contain_text("of 20 matching")
    page.get_by_label("41 or more").click(modifiers=["Shift"])
    expect(page.locator("#where")).to_have_value("(label = 'dog') AND (image.width >= 41)")
    expect(page.locator(".card")).to_have_count(10)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_narrow_window_in_either_theme(page, site, scheme):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    for path, last in ("/", "#summary .bins"), ("/example?index=3", ".rows"):
        page.goto(site + path)
        page.wait_for_selector(last)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    paper = page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)")
    assert (paper > 200, paper < 50) == (scheme == "light", scheme == "dark")


def test_the_slider_moves_through_an_episode(page, tmp_path):
    with served(app_of(write_episodes(tmp_path / "data"))) as site:
        page.goto(f"{site}/example?index=0")
        first = page.get_attribute(".cameras img", "src")
        page.get_by_label("Step").press("ArrowRight")
        expect(page.locator(".step")).to_contain_text("[1, -1]")
        assert page.get_attribute(".cameras img", "src") != first
        page.keyboard.press("p")
        expect(page.locator(".step")).to_contain_text("[4, -4]")
        page.wait_for_url("**step=4")


def test_a_long_scan_shows_progress_and_can_be_cancelled(page, tmp_path, monkeypatch):
    rl.write(tmp_path, {"train": {"n": range(40)}}, features={"n": "int64"}, num_shards=4)
    files_allowed, parts = threading.Semaphore(0), QueryScan._parts

    def held_back(scan, items):
        assert files_allowed.acquire(timeout=60)
        return parts(scan, items)

    monkeypatch.setattr(QueryScan, "_parts", held_back)
    with served(app_of(tmp_path)) as site:
        page.goto(f"{site}/?where=n%252=0")
        files_allowed.release()
        expect(page.locator("progress")).to_have_attribute("value", "0.25")
        with page.expect_navigation():
            page.get_by_text("Cancel").click()
        files_allowed.release()
        expect(page.get_by_role("status").first).to_contain_text("Cancelled after")
        expect(page.locator("#count")).to_contain_text("examples so far")
        files_allowed.release(4)
        page.get_by_text("Run again").click()
        expect(page.locator(".open")).to_have_count(20)


def test_another_site_can_neither_read_nor_start_a_query(page, pets_with_media):
    app, statuses, other = app_of(pets_with_media), [], flask.Flask("other")

    @app.after_request
    def note(response):
        statuses.append(response.status_code)
        return response

    with served(app) as site, served(other) as elsewhere:
        url = f"{site}/?where=index=5"
        other.get("/")(lambda: f"<img src='{url}'><iframe src='{url}'></iframe><a href='{url}'>go")
        page.goto(elsewhere)
        assert page.evaluate("url => fetch(url).then(() => 'read', () => 'no')", url) == "no"
        with page.expect_navigation():
            page.click("a")
        assert len(statuses) >= 4 and set(statuses) == {403}
        page.get_by_text("Open this view").click()
        expect(page.locator(".open")).to_have_text("#5")
