"""The page of a menu: what it gives away, and how it behaves in a browser."""

import base64
import html
import itertools
import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.axes import Axes
from support import binormal
from test_report import HOSTILE, chromium

import guardband as gb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLOSE = np.arange(80, 92, 2) / 100
STATE = """(() => {
    const root = document.documentElement;
    const shown = [...document.querySelectorAll('section')].filter(each => each.offsetHeight);
    const texts = name => shown.flatMap(s => [...s.querySelectorAll(name)].map(e => e.innerText));
    const box = each => each.getBoundingClientRect().toJSON();
    return {
        command: texts('pre'),
        cells: texts('td'),
        curve: shown.flatMap(s => [...s.querySelectorAll('img')].map(image => image.currentSrc)),
        text: document.body.innerText,
        buttons: [...document.querySelectorAll('label')].map(box),
        unwanted: [
            document.scripts.length,
            performance.getEntriesByType('resource').length,
            root.scrollWidth - root.clientWidth,
        ],
    };
})()"""


def flagged_counts(page):
    """The two cells of each confusion table's first line."""
    lines = re.findall(r'<th scope="row">Flagged</th>(.*)', page)
    return np.array([re.findall(r">([\d,]+)<", line.replace(",", "")) for line in lines], int)


@pytest.mark.parametrize("sign", [1, -1])
def test_neither_the_tables_nor_the_curve_give_back_a_row(sign, monkeypatch):
    (labels, scores), drawn, plot = binormal(300), [], Axes.plot
    monkeypatch.setattr(Axes, "plot", lambda *a, **k: drawn.append(a[1:3]) or plot(*a, **k))
    menu = gb.explore(labels, sign * scores, "recall", targets=CLOSE, lower_is_positive=sign < 0)
    own = {cert.table.tp + cert.table.fp for cert in menu.lines.values()}
    assert np.diff(sorted(own)).min() < 10

    page = menu.report()
    in_tables = set(flagged_counts(page).sum(axis=1).tolist())
    on_curves = {
        round(fpr * np.sum(~labels) + recall * labels.sum())
        for x, y in drawn
        for fpr, recall in zip(x, y, strict=True)
    }
    assert set() < in_tables < own
    assert len(on_curves) > 10
    assert np.diff(sorted(in_tables | on_curves)).min() >= 10
    for cert in menu.lines.values():
        is_shown = cert.table.tp + cert.table.fp in in_tables
        assert (f"{cert.estimates['flagged']:.1%}" in page) == is_shown
        assert f"{cert.estimates['flagged']:.1%}" in str(menu)


def test_nor_the_amount_of_one_row():
    labels, scores = binormal(400)
    amounts = np.where(labels, 1000, 0) + np.random.default_rng(0).integers(1000, 1100, 400)
    menu = gb.explore(labels, scores, "recall", targets=CLOSE, weights=amounts, cap=2100)
    steps = np.diff(flagged_counts(menu.report()), axis=0)
    assert steps.any()
    assert not np.isin(steps, amounts).any()


def test_nor_the_total_over_groups_what_one_group_hides():
    labels, scores = binormal(600)
    menu = gb.explore(labels, scores, "recall", targets=[0.8, 0.81], groups=np.arange(600) % 2)
    loose, strict = (f"{cert.estimates['flagged']:.1%}" for cert in menu.lines.values())
    page = menu.report()
    assert strict in page
    assert loose not in page


class Page:
    """A page in Chromium, driven over its pipe, so that keys and taps are real ones."""

    def __init__(self, process, path, width):
        self.process, self.numbers, self.session = process, itertools.count(1), {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        size = {"width": width, "height": 3000, "deviceScaleFactor": 1, "mobile": width < 500}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.send("Page.enable")
        self.send("Page.navigate", url=path.as_uri())
        self.receive(lambda message: message.get("method") == "Page.loadEventFired")

    def send(self, method, **params):
        request = {"id": next(self.numbers), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        return self.receive(lambda message: message.get("id") == request["id"])["result"]

    def receive(self, is_wanted):
        while True:
            text = bytearray()
            while (byte := self.process.stdout.read(1)) not in (b"\0", b""):
                text += byte
            if is_wanted(message := json.loads(text)):
                return message

    def state(self):
        return self.send("Runtime.evaluate", expression=STATE, returnByValue=True)["result"][
            "value"
        ]

    def press(self, key, code):
        for kind in ("rawKeyDown", "keyUp"):
            self.send("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)

    def tap(self, box):
        place = {"x": box["x"] + 5, "y": box["y"] + 5, "button": "left", "clickCount": 1}
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, **place)


@pytest.fixture
def chrome(tmp_path):
    pipes = ["sh", "-c", 'exec timeout 120 "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh"]
    command = [*pipes, *chromium(tmp_path), "--remote-debugging-pipe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process
        process.terminate()


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 1100])
def test_in_a_browser_keys_and_taps_move_along_the_menu(cli, chrome, tmp_path, width):
    labels, scores = binormal(1500)
    lines = "".join(f"{s},{y:d}\n" for s, y in zip(scores, labels.tolist(), strict=True))
    Path("rows.csv").write_text(f"{HOSTILE},label\n{lines}")
    cli("explore rows.csv --report menu.html", ["--score", HOSTILE, "--title", HOSTILE])
    page = Page(chrome, tmp_path / "menu.html", width)
    buttons = page.state()["buttons"]
    assert len(buttons) == 7
    assert all(box["y"] == buttons[0]["y"] and box["height"] >= 40 for box in buttons)

    page.press("Tab", 9)
    page.press("ArrowLeft", 37)
    states = [page.state()]
    page.tap(buttons[0])
    states.append(page.state())
    page.press("ArrowRight", 39)
    states.append(page.state())

    picked = []
    for state in states:
        (command,) = state["command"]
        cli(shlex.split(command)[1:])
        cert = gb.load("cert.json")
        picked.append(cert.requirements[0].target)
        assert state["cells"] == [f"{cell:,.0f}" for cell in cert.table]
        assert state["text"].count(HOSTILE) >= 2
        assert state["unwanted"] == [0, 0, 0]
    offered = [t for t, cert in gb.explore(labels, scores).lines.items() if cert.certified]
    assert picked == [offered[-2], 0.6, 0.7]
    assert len({state["curve"][0] for state in states}) == 3

    printed = base64.b64decode(page.send("Page.printToPDF")["data"])
    assert len(re.findall(rb"/Type /Page\b", printed)) <= 3


def test_the_names_of_groups_stay_text():
    groups = np.where(np.arange(1000) % 2, HOSTILE, "south")
    page = gb.explore(*binormal(1000), targets=[0.7, 0.8], groups=groups).report()
    assert "<script" not in page
    assert HOSTILE in html.unescape(page)
