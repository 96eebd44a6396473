"""A real browser, and a real `vecrl` process for it to look at."""

import contextlib
import io
import re
import shutil
import subprocess
import time

import numpy as np
import pytest

from vecrl.bench.commands import VECRL, environment

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
SOFTWARE_GL = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
PATIENCE = 120  # s; it draws on the cores that the other tests use


@contextlib.contextmanager
def serving(folder, *arguments, device="cpu"):
    """Yields the process and its viewer's address."""
    command = [*VECRL, *map(str, arguments), "--view", "--view_port", "0", "--sim_device", device, "--num_threads", "1"]
    output = folder / "output.txt"
    with (
        output.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, cwd=folder, env=environment()) as process,
    ):
        try:
            until(lambda: "Viewer: " in output.read_text() or process.poll() is not None)
            assert process.poll() is None, output.read_text()
            yield process, re.search(r"Viewer: (\S+)", output.read_text())[1]
        finally:
            process.kill()
    assert "Traceback" not in output.read_text(), output.read_text()


@contextlib.contextmanager
def opened(address):
    """Yields the page. It may ask nothing of any other address, nor raise an error."""
    api = pytest.importorskip("playwright.sync_api")
    strays, errors = [], []

    def refuse(route):
        strays.append(route.request.url)
        route.abort()

    with api.sync_playwright() as playwright:
        program = next(
            filter(None, map(shutil.which, ("chromium", "chromium-browser", playwright.chromium.executable_path))), None
        )
        if not program:
            pytest.skip("there is no Chromium; install it, or run: playwright install chromium")
        browser = playwright.chromium.launch(executable_path=program, args=QUIET + SOFTWARE_GL)
        page = browser.new_page(viewport={"width": 820, "height": 600})
        page.set_default_timeout(1000 * PATIENCE)
        page.route(lambda url: url.startswith("http") and not url.startswith(address), refuse)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(address)
        page.wait_for_selector("#step")
        yield page
    assert (strays, errors) == ([], [])


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def stage_of(page):
    """The pixels to the left of the panel."""
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(page.screenshot(clip={"x": 0, "y": 0, "width": 480, "height": 600}))))[
        ..., :3
    ].astype(int)
