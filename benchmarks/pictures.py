"""Retake the pictures in docs/images from the committed results. It needs Chromium and npm."""

import re
import shutil
import subprocess
import sys
import tempfile
from urllib.parse import quote

from playwright.sync_api import sync_playwright

from benchmarks.command import ROOT

IMAGES = ROOT / "docs" / "images"
DASHBOARD = f"#logic_gates.cupti_cold?x-axis=variant&p-case={quote('I=1024000 N=1024000 S=100')}"


def take(address: str) -> None:
    with sync_playwright() as driver, driver.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 600})
        page.goto(address + DASHBOARD, wait_until="networkidle")
        page.screenshot(path=IMAGES / "dashboard.png")
        page.set_viewport_size({"width": 1280, "height": 1000})
        page.goto(f"{address}report.html")
        page.locator("#overview").screenshot(path=IMAGES / "overview.png")
        page.locator(".group", has_text="logic_gates / forward").screenshot(path=IMAGES / "report.png")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "harness", "publish", "--offline", "--serve", "-o", f"{folder}/site"]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
            try:
                found = next(filter(None, (re.search(r"http://127\S+", line) for line in server.stdout or ())), None)
                take(found[0] if found else sys.exit("The site was not published."))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
