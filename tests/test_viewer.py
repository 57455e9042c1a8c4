"""The page, in a real headless Chromium. Every test also fails on a console message or a request."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from made_up import noisy_dump, small_dump, write_dump, write_run
from playwright.sync_api import expect, sync_playwright

from hibcg.analysis.style import ACROSS, GROUPS, WRONG
from hibcg.runners.cli import main

FLAGS = "background-networking component-update sync quic gpu"
PIXEL = """(canvas, [x, y]) => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    pen.drawImage(canvas, -Math.round(x), -Math.round(y));
    return [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3);
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`chromium` is not on the PATH")
    with sync_playwright() as playwright:
        args = [f"--disable-{flag}" for flag in FLAGS.split()]
        yield playwright.chromium.launch(executable_path=chromium, args=args)


@pytest.fixture
def view(browser):
    page, noise, url = (
        browser.new_page(viewport={"width": 1400, "height": 1000}),
        [],
        Path("page.html").resolve().as_uri(),
    )
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda message: noise.append(str(message)))
    page.on("request", lambda request: request.url == url or noise.append(request.url))

    def open_page(*words):
        assert main(["inspect", *map(str, words), "--out", "page.html"]) == 0
        page.goto(url)
        return settled(page)

    yield open_page
    page.close()
    assert noise == []


def settled(page):
    page.wait_for_function("() => document.querySelector('main').ariaBusy === 'false'")
    return page


def card(page, title):
    return settled(page).locator("figure", has=page.get_by_role("img", name=title))


def cell(matrix, row, column, agents=4):
    """The middle of a cell, past the labels."""
    size = (matrix.locator("canvas").bounding_box()["width"] - 22) / agents
    return [21 + (index + 0.5) * size for index in (column, row)]


def colour_of(matrix, row, column):
    """Which colour the cell is a tint of, if any."""
    tint = np.array([247, 248, 250]) - matrix.locator("canvas").evaluate(PIXEL, cell(matrix, row, column))
    hues = {
        colour: np.array([247, 248, 250]) - list(bytes.fromhex(colour[1:]))
        for colour in [*GROUPS, ACROSS, WRONG]
    }
    return (
        max(hues, key=lambda colour: tint @ hues[colour] / np.linalg.norm(hues[colour]))
        if tint.any()
        else None
    )


def test_the_page_shows_the_dump_ordered_by_group(view):
    page = view(write_dump("0.npz", small_dump()))
    first, second = card(page, "Layer 1"), card(page, "Layer 2")
    # The order is 2, 3, 0, 1.
    assert [colour_of(first, *place) for place in [(3, 2), (1, 2), (2, 3)]] == [GROUPS[2], WRONG, None]
    assert "1 spurious" in first.inner_text() and "1 missed" in first.inner_text()
    assert first.locator("td").all_inner_texts() == ["0%", "25%", "0%", "50%", "0", "2", "8", "10"]
    assert second.locator("td").all_inner_texts() == ["50%", "0%", "0%", "50%", "16", "18", "24", "26"]

    page.uncheck("#errors")
    assert colour_of(card(page, "Layer 1"), 1, 2) == ACROSS
    assert colour_of(second, 0, 1) == GROUPS[0]  # the faintest edge still shows
    page.select_option("#order", "index")
    assert colour_of(card(page, "Layer 1"), 1, 0) == GROUPS[2]

    first.locator("canvas").hover(position=dict(zip("xy", cell(first, 1, 0), strict=True)))
    expect(page.locator("#tip")).to_have_text(
        "0 → 1: weight 0.75\non in 100% of the episode\nin the right graph"
    )
    assert "4 alive, 2 edges" in card(page, "Agents").inner_text()  # only agent 0's


def test_the_sliders_the_keys_and_play_move_through_steps_and_training(view):
    run = write_run("run", {0: 0.25, 100: 0.5})
    write_dump(run / "graphs/0.npz", small_dump() | {"adjacency": np.zeros((1, 3, 2, 4, 4))})
    write_dump(
        run / "graphs/100.npz", {name: np.concatenate([array] * 2) for name, array in small_dump().items()}
    )
    page = view(run, "--episode", 1)
    expect(page.locator(".heading p")).to_have_text("after 100 training steps · episode 1, step 0")
    expect(page.locator(".finding b").first).to_have_text("0.500")
    page.keyboard.press("ArrowRight")
    assert "3 alive, 1 edge" in card(page, "Agents").inner_text()
    page.fill("#stop", "0")
    assert "3 alive, 0 edges" in card(page, "Agents").inner_text()
    expect(page.locator(".finding b").first).to_have_text("0.250")
    page.click("#play")
    expect(page.locator("#step-text")).to_have_text("0 of 1")


def test_two_runs_stand_side_by_side_and_names_stay_text(view):
    name = "</script><script>alert(1)</script><!--<img src=x>$data"
    for prior in ("flat", "group"):
        run = write_run(prior, name=name, prior=prior, env_args={"map_name": "<script>"})
        write_dump(run / "graphs/100.npz", small_dump())
    page = view("flat", "group")
    titles = [f"{name} (prior={prior}) on <script> (sc2)" for prior in ("flat", "group")]
    assert page.locator("h1").all_text_contents() == titles and page.title().startswith(name)
    assert page.locator("script").count() == 2
    left, right = (section.bounding_box() for section in page.locator("section").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]


@pytest.mark.parametrize(
    ("kept", "layers", "cards"),
    [
        ("adjacency", 1, ["Agents", "Layer 1", "Density"]),
        ("alive filled positions truth", 0, ["Agents"]),
        (
            "adjacency groups message_kl",
            3,
            ["Agents", "Message rate", "Layer 1", "Layer 2", "Layer 3", "Density"],
        ),
    ],
)
def test_a_dump_with_few_arrays_works_with_every_control(view, kept, layers, cards):
    dump = small_dump() | {"adjacency": small_dump()["adjacency"][:, :, [0] * layers]}
    write_dump("few.npz", {name: dump[name] for name in kept.split()})
    page = view("few.npz", write_dump("whole.npz", small_dump()))
    canvases = page.locator("section").first.locator("canvas").all()
    assert [canvas.get_attribute("aria-label") for canvas in canvases] == cards
    for control, value in [("view", "field"), ("view", "ring"), ("layer", "1"), ("order", "role")]:
        settled(page).select_option(f"#{control}", value)
    settled(page).check("#mean")
    settled(page).fill("#step", "1")
    for canvas in canvases:
        canvas.click()
    assert ("4 alive" if kept == "adjacency" else "3 alive") in card(page, "Agents").first.inner_text()


def test_the_worst_100_agent_page_is_under_15_mb_and_keeps_every_step_of_its_episode(view):
    Path("run/graphs").mkdir(parents=True)
    np.savez("run/graphs/0.npz", format_version=1, **noisy_dump(steps=200))
    for step in (1, 2, 3):  # 21 MB if nothing were dropped
        os.link("run/graphs/0.npz", f"run/graphs/{step}.npz")
    page = view("run")
    assert Path("page.html").stat().st_size < 15e6
    page.fill("#step", "199")
    expect(page.locator(".heading p")).to_have_text("after 3 training steps · episode 0, step 199")
    assert "9,900 edges" in card(page, "Agents").inner_text()
    page.fill("#stop", "0")
    expect(page.locator(".heading p")).to_contain_text("is kept")
