"""Takes the README's picture of a run.

PYTHONPATH=tests build/venv/bin/python scripts/screenshot.py RUN docs/dashboard.png
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from support.browser import DESKTOP_SIZE, open_page
from support.project import armdyno

SECTION_BOTTOM = """
const sections = [...document.querySelectorAll('.summary, .topic')].slice(0, arguments[0] + 1);
return Math.ceil(sections.at(-1).getBoundingClientRect().bottom);
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder")
    parser.add_argument("png", type=Path)
    parser.add_argument("--sections", type=int, default=2, help="how many to show under the summary")
    parser.add_argument("--width", type=int, default=DESKTOP_SIZE[0])
    parser.add_argument("--scheme", choices=["light", "dark"], default="light")
    parser.add_argument("--scale", type=int, default=2)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(options.run / "results.json", folder)
        armdyno("report", folder)
        url = Path(folder, "index.html").as_uri()
        height = open_page(url, size=(options.width, 900)).execute_script(SECTION_BOTTOM, options.sections) + 13
        page = open_page(url, size=(options.width, height), scheme=options.scheme, scale=options.scale)
        options.png.write_bytes(page.get_screenshot_as_png())


if __name__ == "__main__":
    main()
