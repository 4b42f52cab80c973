import json

import pytest
from selenium.webdriver import Keys

from support.browser import PHONE_SIZE, console_errors, open_page, scrolls_sideways
from support.chat import free_port, local_run, serving, shared_prefix
from support.phone import wait_until
from support.tiny_models import tiny_gguf

MODEL = "<img src=x onerror=alert(1)> & co"
# The page's own request goes to the real server, with a grammar that dictates the answer.
DICTATE = """
const grammar = arguments[0], send = (window.realFetch ??= window.fetch);
window.fetch = (path, options) => {
  if (options.body) window.sent = JSON.parse(options.body);
  return send(path, options.body ? { ...options, body: JSON.stringify({ ...window.sent, grammar }) } : options);
};
"""


@pytest.fixture(scope="module")
def tiny_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    return local_run(folder / "run", tiny_gguf(folder), ctx=2048, model=MODEL)


@pytest.fixture(scope="module")
def served(tiny_run):
    with serving(tiny_run, "--port", free_port()) as server:
        yield server


def open_chat(served):
    open_page(f"{served.url}/health").execute_script("localStorage.clear()")
    page = open_page(f"{served.url}/#key={served.key}", size=PHONE_SIZE)
    wait_until(lambda: text(page, "#memory").endswith("MB"), "the page is unlocked")
    return page


@pytest.fixture
def page(served):
    return open_chat(served)


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def text(page, selector):
    return texts(page, selector)[0]


def ask(page, message, answer="Fine.", repeat=""):
    page.execute_script(DICTATE, f"root ::= {json.dumps(answer, ensure_ascii=False)}{repeat}")
    page.execute_script("document.getElementById('prompt').value = arguments[0]", message)
    page.find_element("id", "prompt").send_keys(Keys.ENTER)
    wait_until(lambda: page.execute_script("return !answering && !redrawTimer"), "the answer is drawn")


def test_an_answer_is_drawn_as_markdown_with_its_figures(page):
    code = "if a < b && c:  # " + "wide " * 30
    ask(page, "Hi", f"**Yes** é\n\n3. one\n4. `<b>`\n\n```\n{code}\n```\n\n|a|b|\n|-|-|\n|1|2|")
    assert texts(page, ".answer strong") == ["Yes"] and "é" in text(page, ".answer p")
    assert texts(page, ".answer ol[start='3'] li") == ["one", "<b>"]
    assert text(page, ".answer pre") == code + "\n"
    assert texts(page, ".answer td") == ["1", "2"]
    assert text(page, "#first-token").endswith("s") and text(page, "#speed").endswith(" tok/s")
    assert text(page, "#context").endswith("%")
    assert not scrolls_sideways(page) and not console_errors(page)


def test_names_prompts_and_answers_never_become_markup(page):
    markup = "<script>document.title='x'</script> <img src=x onerror=\"document.title='x'\"> <b>b</b>"
    links = "![cat](http://example.com/cat.png) [run](javascript:alert(1)) [site](https://example.com)"
    ask(page, markup, f"<div>block</div>\n\n{markup}\n\n{links}")
    assert text(page, "#model") == page.title == MODEL
    assert text(page, ".user") == markup
    assert markup in text(page, ".answer") and "<div>block</div>" in text(page, ".answer")
    assert not texts(page, "img, b, #messages script, .answer div")
    assert texts(page, ".answer a") == ["cat", "site"]
    loaded = page.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(name.startswith("http://127.0.0.1") for name in loaded) and not console_errors(page)


def test_the_history_is_sent_kept_reopened_and_deleted(page, served):
    ask(page, "first", "One.")
    ask(page, "second", "Two.")
    assert [each["content"] for each in page.execute_script("return sent.messages")] == ["first", "One.", "second"]
    assert served.key not in page.current_url
    page.refresh()
    assert texts(page, ".user") == ["first", "second"]
    page.find_element("id", "new").click()
    ask(page, "other")
    assert len(page.execute_script("return sent.messages")) == 1
    page.find_element("id", "show-history").click()
    assert texts(page, "#chats .title") == ["other", "first"]
    page.find_element("css selector", "[aria-label='Delete other']").click()
    page.refresh()
    page.find_element("id", "show-history").click()
    [kept] = page.find_elements("css selector", "#chats .title")
    kept.click()
    assert texts(page, ".answer p") == ["One.", "Two."]


def test_stop_keeps_what_has_arrived(page):
    page.execute_script("""const send = (window.realFetch ??= fetch);
      const stopOnText = new TransformStream({ transform(bytes, next) {
        next.enqueue(bytes);
        if (chat.messages.at(-1).content) document.getElementById("stop").click();
      } });
      window.realFetch = async (path, options) => {
        const response = await send(path, options);
        if (!options.body || window.stopped) return response;
        window.stopped = true;
        return new Response(response.body.pipeThrough(stopOnText));
      };""")
    ask(page, "Go on for ever", "la ", repeat=" root")
    assert text(page, ".answer").startswith("l") and text(page, ".figures").endswith("stopped")
    assert text(page, "#notice") == ""
    ask(page, "Thanks", "Welcome.")
    assert texts(page, ".answer")[1].strip() == "Welcome."


def test_a_full_context_is_explained_and_the_message_is_kept(page):
    long = "word " * 3000 + "end"
    ask(page, long)
    assert "context is full" in text(page, "#notice") and "up to the 8192 tokens" in text(page, "#notice")
    assert page.find_element("id", "prompt").get_property("value") == long and not texts(page, "article")
    ask(page, "Go on for ever", "la ", repeat=" root")
    assert "context is full" in text(page, "#notice") and text(page, "#context") == "100%"


def test_without_the_key_the_page_asks_for_it(served):
    open_page(f"{served.url}/health").execute_script("localStorage.clear()")
    page = open_page(served.url)
    wait_until(page.find_element("id", "key").is_displayed, "it asks")
    assert text(page, "#model") != MODEL
    page.find_element("id", "key").send_keys(f" {served.key} ", Keys.ENTER)
    wait_until(lambda: text(page, "#model") == MODEL and not text(page, "#notice"), "it opens")


def test_the_runs_prefix_is_sent_and_a_call_is_shown(tiny_run, tmp_path):
    tools = [{"type": "function", "function": {"name": "book", "description": "", "parameters": {"type": "object"}}}]
    run = local_run(tmp_path, tiny_run / "model.gguf", ctx=2048, workload=shared_prefix("Be brief.", tools=tools))
    with serving(run, "--port", free_port()) as server:
        page = open_chat(server)
        # A tiny model cannot call a tool, so these replies are made up.
        call = {"index": 0, "function": {"name": "book", "arguments": '{"to": "<b>Oslo</b>"}'}}
        event = json.dumps({"choices": [{"finish_reason": "tool_calls", "delta": {"tool_calls": [call]}}]})
        page.execute_script(
            """const event = arguments[0], send = window.fetch;
            window.realFetch = async (path, options) => options.body ? new Response(event) : send(path, options);""",
            f"data: {event}\n",
        )
        ask(page, "first")
        assert texts(page, ".answer pre") == ['book({"to": "<b>Oslo</b>"})']
        ask(page, "second")
        sent = page.execute_script("return sent")
        assert [each["content"] for each in sent["messages"]] == ["Be brief.", "second"] and sent["tools"] == tools


def test_a_lost_server_is_explained(tiny_run):
    with serving(tiny_run, "--port", free_port()) as server:
        page = open_chat(server)
    ask(page, "Anyone there?")
    assert "does not answer" in text(page, "#notice")
    assert page.find_element("id", "prompt").get_property("value") == "Anyone there?"
