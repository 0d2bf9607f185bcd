"""The whole Visual Turing Test in Chromium, with a script in place of a person."""

import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from fasttrack.cli.app import main
from tests.evaluation import layouts
from tests.scenes import Scene

pytestmark = pytest.mark.slow

SCENE = Scene(45, 1, (320, 180), side=60, speed=1.0)
CENTRES = SCENE.boxes[:, 0].reshape(-1, 2, 2).mean(axis=1)
STATE = """
const screen = document.getElementById("screen"), stage = document.getElementById("stage");
const area = screen.getBoundingClientRect();
return [stage.dataset.phase, +screen.dataset.frame, [area.x, area.y], [area.width, area.height]];
"""


@pytest.fixture
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    # Chromium's own sandbox cannot start as root, which CI is. It opens our page and no other.
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=900,800"):
        options.add_argument(f"--{flag}")
    options.add_argument("--disable-background-networking")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def url(tmp_path):
    for name in ("a", "b", "c"):
        layouts.plain(tmp_path / "data", name, SCENE)
    command = [sys.executable, "-m", "fasttrack", "turing", tmp_path / "data", "--pauses", "1"]
    with subprocess.Popen([*command, "-o", tmp_path / "study"], stdout=subprocess.PIPE) as server:
        try:
            yield server.stdout.readline().split()[1].decode()
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


class Participant:
    def __init__(self, browser, url):
        self.browser = browser
        browser.get(url)
        browser.find_element("id", "code").send_keys("Script-1\n")

    def state(self):
        return self.browser.execute_script(STATE)

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.text("problem")
            time.sleep(0.02)

    def text(self, part):
        return self.browser.find_element("id", part).text

    def mouse(self, kind, **more):
        event = {"type": kind, "x": self.xy[0], "y": self.xy[1], **more}
        self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def point(self, xy):
        """At a point of the frame, which is letterboxed in the canvas."""
        corner, size = np.array(self.state()[2:])
        self.xy = (
            corner + size / 2 + (xy - np.array([160, 90])) * (size / (320, 180)).min()
        ).tolist()
        self.mouse("mouseMoved")

    def click(self):
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, button="left", clickCount=1)

    def space(self):
        self.browser.find_element("tag name", "body").send_keys(" ")

    def start(self, title):
        self.wait_for(lambda: self.text("title") == title and self.state()[0] == "ready")
        self.point(CENTRES[0])
        self.space()
        self.wait_for(lambda: self.state()[0] == "playing")

    def follow(self):
        while (state := self.state())[0] == "playing":
            self.point(CENTRES[state[1]])
            time.sleep(0.03)


def test_a_whole_session(browser, url, tmp_path, capsys):
    person = Participant(browser, url)
    person.wait_for(lambda: person.state()[0] == "ready")
    person.point((3, 3))
    person.space()
    assert "not in the box" in person.text("hint")
    person.start("Practice")
    person.start("Clip 1 of 2")
    saved = tmp_path / "study/participants/script-1/clips"
    assert not saved.exists()

    person.click()
    held = person.state()[:2]
    time.sleep(0.4)
    assert person.state()[:2] == held and held[0] == "paused"
    person.click()
    person.click()  # The one pause is spent.
    assert person.text("hint") == "Pauses left: 0"
    person.follow()
    person.wait_for(lambda: person.text("title") == "Clip 2 of 2")
    (first,) = saved.iterdir()
    followed = json.loads(first.read_text())
    assert (followed["pauses"], followed["scripted"]) == (1, True)
    assert 10 < followed["fps"] <= 15
    assert np.median(np.abs(followed["xy"] - CENTRES)) < 6

    person = Participant(browser, url)  # After a reload the same code carries on.
    person.start("Clip 2 of 2")
    person.point((3, 3))
    person.wait_for(lambda: person.text("questionnaire"))
    (second,) = set(saved.iterdir()) - {first}
    assert json.loads(second.read_text())["xy"][-1] == pytest.approx([3, 3], abs=0.5)
    for name in ("device", "difficulty", "finding", "tiredness"):
        browser.find_element("css selector", f"[name={name}] :last-child").click()
    browser.find_element("name", "remarks").send_keys("<i>none</i>")
    browser.find_element("css selector", "#questionnaire button").click()
    person.wait_for(lambda: person.text("thanks"))

    words = [tmp_path / "data", "-o", tmp_path / "study", "--report", "--tracker", "kcf"]
    assert main(["turing", *words]) == 0
    assert "No person has taken part" in capsys.readouterr().out
    script, _ = json.loads((tmp_path / "study/report/report.json").read_text())["observers"]
    assert (script["kind"], script["answers"]["remarks"]) == ("script", "<i>none</i>")
    assert script["n_pre_by_clip"][first.stem] > 0.9 > script["n_pre_by_clip"][second.stem]
