"""Takes the tutorial's pictures, by following it. `scripts/screenshots` runs this."""

import io
import tempfile

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.agent.harness import CHECKOUT
from tests.manual import tutorial
from tests.support import chromium

COLOURS = 128  # a palette makes each file about a third of the size


def main():
    with (
        tutorial.start_podbay("docker") as podbay,
        sync_playwright() as playwright,
        tempfile.TemporaryDirectory() as home,
    ):
        browser = playwright.chromium.launch(**chromium.launch_options())
        context = browser.new_context(viewport={"width": 1100, "height": 820})
        context.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        page = context.new_page()

        def photograph(name):
            picture = Image.open(io.BytesIO(page.screenshot(animations="disabled"))).convert("RGB")
            small = picture.quantize(COLOURS, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
            small.save(CHECKOUT / f"docs/pictures/{name}.png", optimize=True)

        tutorial.follow(podbay, page, home, photograph).check_returncode()


if __name__ == "__main__":
    main()
