"""The Run page leads from a script to the document behind a spike."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import texts
from support.shards import patch, write_pair
from support.trainers import gpt2, script, write_sources

pytestmark = pytest.mark.xdist_group("browser")


def test_a_click_on_the_samples_spike_opens_its_batch_and_then_its_document(user):
    texts.reference("opt")
    user.open("run").press("Sample run").sees("source-repeated").sees("share of the samples").sees("highest spikes")
    spike = user.main.locator(".stPlotlyChart").last.locator(".trace").last.locator(".point").first
    spike.scroll_into_view_if_needed()
    label = user.main.locator(".hovertext")
    for _ in range(50):  # Plotly takes a click for the point that it last saw under the pointer
        box = spike.bounding_box()
        user.page.mouse.move(box["x"] + 4, box["y"] + 5)
        user.page.mouse.move(box["x"] + 6, box["y"] + 6, steps=2)
        user.page.wait_for_timeout(200)
        if label.count():
            break
    user.page.mouse.click(box["x"] + 6, box["y"] + 6, delay=50)
    user.sees("1 unusual")
    expect(user.main.locator(".sl-sample").first).to_contain_text(re.compile("scraped_text_document.*repetition"))
    user.press("Decode 0").sees("Sequence 0 of")
    expect(user.main.locator("mark").first).to_be_visible()
    user.back().sees("1 unusual")


def test_a_value_is_asked_for_and_the_verdict_follows_the_data(user):
    write_sources(a=60)
    config = Path(script("--data-path $NO_SUCH_FOLDER/a --split 9,1")).absolute()
    user.expects("NO_SUCH_FOLDER").open("run", config=config).sees("NO_SUCH_FOLDER=VALUE in “Values to set”")
    user.type("Values to set", "NO_SUCH_FOLDER=data").sees("Ready to run")
    patch("data/a.bin", 9000, b"", 10**7)
    user.press("Check again").sees("This run is broken").sees("bin-truncated")


def test_a_text_leads_to_its_iteration_and_stays_text(user):
    hostile = "<img src=//x.test/a> **bold**"
    write_pair("a", [gpt2().encode(hostile * 3).ids, *texts.documents("gpt2")[:2]])
    config = Path(script("--data-path a --split 100 --eval-iters 0 --train-iters 40")).absolute()
    user.open("run", config=config).type("Find a text", "**bold**").sees("train on it")
    iteration = user.table()[0]["iteration"]
    user.tick_row(0).sees(f"Iteration {iteration}: 8 samples")
    assert not [url for url in user.requests if "x.test" in url]
