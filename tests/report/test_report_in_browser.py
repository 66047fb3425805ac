"""The report, opened from disk in a real browser."""

import os
import shutil

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = os.getenv("LOGIT_SPARK_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("Neither chromium nor google-chrome is on PATH, and LOGIT_SPARK_BROWSER is not set")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with playwright.sync_playwright() as running:
        yield running.chromium.launch(executable_path=path, args=flags)


@pytest.mark.parametrize("name", ["clean_model", "separated_model", "wide_model", "awkward_model"])
def test_the_report_opens_with_no_error_and_no_request(browser, request, tmp_path, name):
    request.getfixturevalue(name).save(tmp_path / "model")
    address = (tmp_path / "model" / "report.html").as_uri()
    page, events, requests = browser.new_page(viewport={"width": 1000, "height": 800}, offline=True), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(str(happened)))
    page.on("request", lambda sent: requests.append(sent.url))
    page.goto(address)

    assert events == []
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert "Converged" in page.inner_text(".verdict")
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 6 and all(widths)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1000
    assert page.evaluate("document.documentElement.scrollHeight") < 4500
