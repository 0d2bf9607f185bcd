"""The scene page and the report in Chromium, opened as files."""

import time

import numpy as np
import pytest

from fasttrack import Scene, Study, write_scene_page
from tests.evaluation.turing.test_browser import browser  # noqa: F401
from tests.io.clips import write_video
from tests.jobs.steps import steps_along
from tests.scenes import texture

pytestmark = pytest.mark.slow

NAME = '=A1 </script><img src=x> & "é" $x'
ON_SCREEN = """
const toScreen = document.getElementById("view").getScreenCTM();
const place = new DOMPoint(...arguments).matrixTransform(toScreen);
return [Math.round(place.x), Math.round(place.y)];
"""


@pytest.fixture
def page(browser):  # noqa: F811
    yield browser
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "<b>.mp4", [texture(320, 240)] * 40)


def point(page, *places):
    """Press at the first of some places in the frame, and let go at the last."""
    from selenium.webdriver.common.actions.action_builder import ActionBuilder

    actions = ActionBuilder(page, duration=0)
    start, end = (page.execute_script(ON_SCREEN, *places[n]) for n in (0, -1))
    actions.pointer_action.move_to_location(*start).pointer_down()
    actions.pointer_action.move_to_location(*end).pointer_up()
    actions.perform()


def draw(page, tool, *places):
    page.find_element("css selector", f"[data-tool={tool}]").click()
    for place in places:
        point(page, place)


def save(page, path):
    folder = {"behavior": "allow", "downloadPath": str(path.parent)}
    page.execute_cdp_cmd("Browser.setDownloadBehavior", folder)
    page.find_element("id", "save").click()
    deadline = time.monotonic() + 20
    while not (path.exists() and path.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.05)
    return Scene.read(path)


def test_a_scene_is_drawn_saved_and_opened_again(page, video, tmp_path):
    zone, ground = (
        [(30, 30), (120, 40), (80, 100)],
        [(150, 120), (250, 120), (300, 220), (120, 220)],
    )
    write_scene_page(video, tmp_path / "a.html", frame=3)
    page.get((tmp_path / "a.html").as_uri())
    assert page.title == "Scene of <b>.mp4"
    draw(page, "line", (10, 200), (100, 150))
    point(page, (100, 150), (90, 180))
    draw(page, "line", (200, 10), (200, 60))
    page.find_elements("css selector", "#shapes button")[1].click()
    draw(page, "zone", *zone, zone[0])
    draw(page, "ground", *ground)
    draw(page, "box", (300, 80), (260, 20))
    box = page.find_element("class name", "of-box").get_attribute("value")
    assert list(map(int, box.replace("@", ",").split(","))) == pytest.approx(
        [260, 20, 300, 80, 3], abs=1
    )
    field = page.find_element("class name", "of-line")
    field.clear()
    field.send_keys(NAME)
    page.find_element("id", "save").click()
    assert page.find_element("id", "status").text == "Give the distances on the ground."
    page.find_element("id", "ab").send_keys("7.5")
    page.find_element("id", "bc").send_keys("20")
    scene = save(page, tmp_path / "a.json")
    assert (scene.size, scene.ground_distances, [*scene.lines]) == ((320, 240), [7.5, 20], [NAME])
    drawn = [*scene.lines[NAME], *scene.zones["zone 1"], *scene.ground_points]
    assert np.array(drawn) == pytest.approx(np.array([(10, 200), (90, 180), *zone, *ground]), abs=1)
    write_scene_page(video, tmp_path / "b.html", scene=scene)
    page.get((tmp_path / "b.html").as_uri())
    assert save(page, tmp_path / "b.json") == scene


def test_the_report_is_whole_and_names_stay_text(page, video, tmp_path):
    square = [(0, 0), (320, 0), (320, 240), (0, 240)]
    zone = [(150, 0), (250, 0), (250, 200)]
    scene = Scene({NAME: [(100, 0), (100, 240)]}, {"yard": zone}, square, [32, 24])
    steps = list(steps_along(*([(20 + 7 * n, y) for n in range(40)] for y in (50, 90))))
    for step in steps:
        step.detections.class_names = [NAME]
    Study(steps, scene, video).write_report(tmp_path / "r.html", thumbnails=3)
    page.get((tmp_path / "r.html").as_uri())
    sections = {s.get_attribute("id"): s.text for s in page.find_elements("tag name", "section")}
    assert " ".join(sections) == "totals doubts scene counts movements zones speeds heat events"
    assert f"{NAME} right 2 2" in sections["totals"]
    assert f"{NAME} yard {NAME} 2" in sections["movements"]
    assert f"{NAME} 2 25.2 25.2 25.2" in sections["speeds"]
    assert "3 of 4 events; at most 3" in sections["events"]
    assert page.execute_script("return [...document.images].map(i => i.naturalWidth)") == [128] * 3
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert "'=A1" in (tmp_path / "r-counts.csv").read_text()
