"""A real headless Chromium, shared by every test of a session."""

import atexit
import functools
import shutil

from selenium import webdriver

DESKTOP_SIZE = (1280, 900)
PHONE_SIZE = (390, 844)


@functools.cache
def _chromium() -> webdriver.Chrome:
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        raise RuntimeError("Chromium is missing: install Debian's chromium and chromium-driver.")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    # Its sandbox cannot start as root, which is how containers run tests.
    for flag in ("headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "disable-component-update"):
        options.add_argument(f"--{flag}")
    options.add_argument("--no-proxy-server")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Naming the driver keeps Selenium from downloading one.
    browser = webdriver.Chrome(options=options, service=webdriver.ChromeService(executable_path=driver))
    atexit.register(browser.quit)
    return browser


def open_page(
    url: str, *, size: tuple[int, int] = DESKTOP_SIZE, scheme: str = "light", scale: int = 1
) -> webdriver.Chrome:
    """Loads `url` afresh in the shared browser, which can reach this machine only. Do not quit the result."""
    browser = _chromium()
    browser.get("about:blank")
    console_errors(browser)
    metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": scale, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
    colours = {"name": "prefers-color-scheme", "value": scheme}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [colours]})
    browser.get(url)
    return browser


def console_errors(browser: webdriver.Chrome) -> list[str]:
    """Script errors, refused loads and policy violations since the last call."""
    entries = browser.execute("getLog", {"type": "browser"})["value"]
    return [entry["message"] for entry in entries if entry["level"] == "SEVERE"]


def scrolls_sideways(browser: webdriver.Chrome) -> bool:
    page = browser.find_element("tag name", "html")
    return bool(browser.execute_script("return arguments[0].scrollWidth > arguments[0].clientWidth", page))
