"""The whole Visual Turing Test in Chromium, with a script in place of a person."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from fasttrack.cli.app import main
from fasttrack.evaluation.datasets import Clip, load_dataset
from fasttrack.evaluation.turing.server import StudyServer
from fasttrack.evaluation.turing.study import Study, make_plan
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


class Server:
    """`fasttrack turing` in a process that can be stopped and started again."""

    def __init__(self, folder):
        self.words = ["turing", folder / "data", "--pauses", "1", "-o", folder / "study"]

    def start(self):
        command = [sys.executable, "-m", "fasttrack", *self.words]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.url = self.process.stdout.readline().split()[1].decode()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate()
        assert self.process.returncode == 0


@pytest.fixture
def server(tmp_path):
    for name in ("a", "b", "c"):
        layouts.plain(tmp_path / "data", name, SCENE)
    server = Server(tmp_path)
    server.start()
    yield server
    server.stop()


class Participant:
    def __init__(self, browser, url):
        self.browser = browser
        browser.get(url)
        browser.find_element("id", "code").send_keys("Script-1\n")

    def press(self, selector):
        self.browser.find_element("css selector", selector).click()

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
        self.wait_for(lambda: self.state()[0] in ("playing", "paused"))

    def follow(self):
        while (state := self.state())[0] in ("playing", "refused"):
            self.point(CENTRES[state[1]])
            time.sleep(0.03)


def test_a_whole_session(browser, server, tmp_path, capsys):
    url = server.url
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
    server.stop()
    person.click()
    person.click()  # The one pause is spent.
    assert person.text("hint") == "No pauses left. The clip goes on."
    person.follow()
    person.wait_for(lambda: "Not saved yet" in person.text("problem"))
    server.start()
    assert server.url == url
    person.wait_for(lambda: person.text("title") == "Clip 2 of 2")
    (first,) = saved.iterdir()
    followed = json.loads(first.read_text())
    assert (followed["pauses"], followed["scripted"]) == (1, True)
    assert 0 < followed["fps"] <= 15
    assert np.median(np.abs(followed["xy"] - CENTRES)) < 6

    person.start("Clip 2 of 2")
    person.wait_for(lambda: person.state()[1] > 2)
    person.click()
    person = Participant(browser, url)  # A reload abandons the try, and the code is questioned.
    person.wait_for(lambda: "finished 1 of 2 clips. Was that you?" in person.text("in-use"))
    person.press("#not-mine")
    person.press("#welcome button")
    person.wait_for(lambda: person.text("in-use"))
    person.press("#mine")
    person.start("Clip 2 of 2")
    person.point((3, 3))
    person.wait_for(lambda: person.text("questionnaire"))
    (second,) = set(saved.iterdir()) - {first}
    assert json.loads(second.read_text())["xy"][-1] == pytest.approx([3, 3], abs=0.5)
    for name in ("device", "difficulty", "finding", "tiredness"):
        person.press(f"[name={name}] :last-child")
    server.stop()
    person.press("#questionnaire button")
    person.wait_for(lambda: "Press Send again" in person.text("problem"))
    browser.find_element("name", "remarks").send_keys("<i>none</i>")
    server.start()
    person.press("#questionnaire button")
    person.wait_for(lambda: person.text("thanks"))

    words = [tmp_path / "data", "-o", tmp_path / "study", "--report", "--tracker", "kcf"]
    assert main(["turing", *words]) == 0
    assert "No person has taken part" in capsys.readouterr().out
    script, _ = json.loads((tmp_path / "study/report/report.json").read_text())["observers"]
    assert (script["kind"], script["answers"]["remarks"]) == ("script", "<i>none</i>")
    assert script["n_pre_by_clip"][first.stem] > 0.9 > script["n_pre_by_clip"][second.stem]
    (abandoned,) = (json.loads(path.read_text()) for path in saved.parent.glob("tries/*"))
    assert (script["abandoned"], abandoned["clip"]) == (1, second.stem)
    assert abandoned["frames"] > 2


def test_a_clip_goes_on_where_its_frames_broke_off(browser, tmp_path, monkeypatch):
    for name in ("a", "b"):
        layouts.plain(tmp_path / "data", name, SCENE)
    clips = load_dataset(tmp_path / "data")
    study = Study(tmp_path / "study", clips, make_plan(clips, fps=60))
    study.begin()
    frames, starts, is_back = Clip.frames, [], threading.Event()

    def break_off(clip, start):
        starts.append(start)
        return frames(clip, start, None if is_back.is_set() else 30)

    monkeypatch.setattr(Clip, "frames", break_off)
    with StudyServer(study) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        person = Participant(browser, server.url)
        person.start("Practice")
        person.wait_for(lambda: person.state()[0] == "paused" and person.text("problem"))
        is_back.set()
        person.wait_for(lambda: not person.text("problem"))
        assert starts[-1] == 30
        person.click()
        person.wait_for(lambda: person.text("title") == "Clip 1 of 1")
        server.shutdown()


def test_the_last_answers_are_saved_through_a_hang_and_a_reload(browser, tmp_path, monkeypatch):
    for name in ("a", "b"):
        layouts.plain(tmp_path / "data", name, SCENE)
    clips = load_dataset(tmp_path / "data")
    study = Study(tmp_path / "study", clips, make_plan(clips))
    study.begin()
    save, is_awake = study.save_answers, threading.Event()
    monkeypatch.setattr(study, "remaining", lambda participant: [])
    monkeypatch.setattr(study, "claim", lambda participant: True)
    monkeypatch.setattr(study, "save_answers", lambda *given: is_awake.wait(60) and save(*given))
    with StudyServer(study) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        person = Participant(browser, server.url)
        person.wait_for(lambda: person.text("questionnaire"))
        for name in ("device", "difficulty", "finding", "tiredness"):
            person.press(f"[name={name}] :last-child")
        browser.find_element("name", "remarks").send_keys("one")
        leave = "return !dispatchEvent(new Event('beforeunload', {cancelable: true}))"
        assert browser.execute_script(leave)
        person = Participant(browser, server.url)
        person.wait_for(lambda: person.text("questionnaire"))
        person.press("#questionnaire button")
        browser.find_element("name", "remarks").send_keys(" two")
        person.press("#questionnaire button")
        is_awake.set()
        person.wait_for(lambda: person.text("thanks"))
        assert not browser.execute_script(leave)
        server.shutdown()
    assert study.answers("script-1")["remarks"] == "one two"
