"""One JupyterLab, one kernel and one Chromium for all the tests, each of which adds a cell."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from ast import literal_eval
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 180_000  # milliseconds; the first fit after installing compiles
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
EVALUATE = f"""async source => (await {KERNEL}.requestExecute(
    {{code: "", user_expressions: {{answer: source}}}}).done).content.user_expressions.answer"""
SHOW = """source => {
    const cell = jupyterapp.shell.currentWidget.content.widgets[0];
    cell.model.sharedModel.setSource(source);
    cell.inputHidden = true;
    return jupyterapp.commands.execute("notebook:run-all-cells").then(() => null);
}"""
expect.set_options(timeout=25_000)


class Lab:
    """A notebook with one cell, which shows a dashboard called `board`."""

    def __init__(self, page):
        self.page, self.board = page, page.locator(".thermokin")

    def show(self, source):
        self.page.evaluate(SHOW, f"import thermokin as tk\n{source}\nboard")
        errors = self.page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        assert errors.all_inner_texts() == []
        expect(self.board.locator(".js-plotly-plot .trace").first).to_be_attached()

    def value(self, expression):
        """Return what the kernel makes of `expression`."""
        answer = self.page.evaluate(EVALUATE, f"repr({expression})")
        assert answer["status"] == "ok", answer
        return literal_eval(literal_eval(answer["data"]["text/plain"]))

    def until(self, expression):
        """Wait for `expression` to be true in the kernel."""
        for _ in range(300):
            if self.value(f"bool({expression})"):
                return
            self.page.wait_for_timeout(100)
        pytest.fail(f"{expression} never came true; error: {self.value('board.error')!r}")

    def until_drawn(self, chart, trace, expected):
        """Wait for the page to show these y values, in a trace of its chart number `chart`."""
        self.page.wait_for_function(
            """([chart, trace, expected]) => {
                const y = document.querySelectorAll(".js-plotly-plot")[chart]?._fullData[trace]?.y;
                return y && expected.every((value, i) => value === y[i]);
            }""",
            arg=[chart, trace, expected],
        )

    def control(self, label):
        name = self.page.locator("label").and_(self.page.get_by_text(label, exact=True))
        return self.board.locator(".widget-inline-hbox:visible", has=name)

    def type(self, label, value):
        """Write a value in a slider's readout, or in a field."""
        field = self.control(label).locator(".widget-readout, input")
        field.fill(str(value))
        field.press("Enter")

    def drag(self, label, pixels):
        handle = self.control(label).locator(".noUi-handle")
        handle.hover()
        box = handle.bounding_box()
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + box["width"] / 2 + pixels, box["y"], steps=5)
        self.page.mouse.up()

    def choose(self, label, option):
        self.control(label).locator("select").select_option(label=option)

    def press(self, label):
        self.board.get_by_role("button", name=label, exact=True).click()

    def add_tag(self, box, name):
        chooser = self.board.locator(".thermokin-chooser").nth(box)
        chooser.locator("select").select_option(label=name)
        expect(chooser.get_by_role("button", name=f"{name} ×", exact=True)).to_be_visible()

    def photograph(self, name):
        """Save a picture of the dashboard, if THERMOKIN_PICTURES names a folder."""
        if folder := os.environ.get("THERMOKIN_PICTURES"):
            self.page.mouse.move(0, 0)
            self.page.wait_for_timeout(1500)
            self.board.screenshot(path=Path(folder) / f"{name}.png")


@pytest.fixture(scope="session")
def lab_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "python3"}
    nbformat.write(notebook, folder / "test.ipynb")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex(16)
    state = ["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
    env = os.environ | {name: str(folder / name) for name in state} | {"JUPYTER_TOKEN": token}
    options = [
        *["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"],
        *["--expose-app-in-browser", "--ServerApp.port_retries=0", "--log-level=ERROR"],
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=env)
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/lab/tree/test.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(30)


@pytest.fixture(scope="session")
def lab_page(lab_url):
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page = browser.new_page(viewport={"width": 1300, "height": 1400})
        page.set_default_timeout(PATIENCE)
        page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
        page.goto(lab_url)
        page.wait_for_function(f"{KERNEL}?.status === 'idle'")
        page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        page.set_default_timeout(25_000)
        yield page
        browser.close()


@pytest.fixture
def lab(lab_page, tmp_path):
    yield Lab(lab_page)
    lab_page.screenshot(path=tmp_path / "last.png")  # to look at after a failure
