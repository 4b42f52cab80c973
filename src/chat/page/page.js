const $ = (id) => document.getElementById(id);
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

const LOCKED = "This chat needs its key. Open the link that armdyno chat gave you, or enter the key below.";
const UNREACHABLE = "The server does not answer. Check that armdyno chat is running and the phone is plugged in.";

// A browser may refuse storage; the chat then works without a history.
const storage = {
  read(name) {
    try { return JSON.parse(localStorage.getItem(`armdyno.${name}`)); } catch { return null; }
  },
  write(name, value) {
    try { localStorage.setItem(`armdyno.${name}`, JSON.stringify(value)); return true; } catch { return false; }
  },
};

let key = storage.read("key") ?? "";
let about = null; // the model, the device and the run's shared prefix, once the key is accepted
let chat = null;
let answering = null; // the AbortController of the reply under way

function notify(text) {
  $("notice").textContent = text;
  $("notice").hidden = !text;
}

// The server

class Refusal extends Error {}
const explain = (error) => (error instanceof Refusal ? error.message : UNREACHABLE);

function contextAdvice() {
  if (!about) return "";
  return about.n_ctx < about.n_ctx_train
    ? `For more room, tune with a larger --ctx, up to the ${about.n_ctx_train} tokens that the model was trained on.`
    : `The model was trained on no more than ${about.n_ctx_train} tokens.`;
}

function refusal(error) {
  if (error.type !== "exceed_context_size_error") return new Refusal(`The server failed: ${error.message}`);
  return new Refusal(`The context is full: this needs ${error.n_prompt_tokens} tokens, and there is room for ` +
    `${error.n_ctx}. Shorten the message, or start a new chat. ${contextAdvice()}`);
}

async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(key)}`, "Content-Type": "application/json" };
  const response = await fetch(path, { ...options, headers, cache: "no-store" });
  const locked = response.status === 401;
  $("unlock").hidden = !locked;
  $("composer").hidden = locked;
  if (locked) throw new Refusal(LOCKED);
  if (!response.ok) throw refusal((await response.json()).error);
  return response;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", read; !(read = await reader.read()).done; ) {
    const lines = (pending + read.value).split("\n");
    pending = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: {")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}

async function fetchAbout() {
  const [run, models] = await Promise.all(["about.json", "v1/models"].map(async (path) => (await request(path)).json()));
  return { ...models.data[0].meta, ...run };
}

async function refresh() {
  try {
    about ??= await fetchAbout();
    document.title = $("model").textContent = about.model;
    $("device").textContent = `${about.device} · ${about.build}`;
    const megabytes = ((await (await request("memory_kib.json")).json()) * 1024) / 1e6;
    $("memory").textContent = megabytes ? `${Math.round(megabytes)} MB` : "–";
    if ([LOCKED, UNREACHABLE].includes($("notice").textContent)) notify("");
  } catch (error) {
    about = null;
    $("memory").textContent = "–";
    notify(explain(error));
  }
}

function useKey(given) {
  key = given.replace(/.*#key=|\s/g, "");
  storage.write("key", key);
  refresh();
}

// A fragment is never sent to a server. It leaves the address bar too, so that it is not shared by accident.
function takeKeyFromLink() {
  if (!location.hash.startsWith("#key=")) return false;
  useKey(location.hash);
  history.replaceState(null, "", location.pathname);
  return true;
}

// The conversation

function figuresOf(reply = {}) {
  const timed = (value, text) => (value === undefined ? "" : reply.emulated ? "emulated" : text(value));
  return {
    "first-token": timed(reply.firstTokenMs, (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`)),
    speed: timed(reply.tokensPerSecond, (speed) => `${speed.toFixed(speed < 100 ? 1 : 0)} tok/s`),
    context: reply.contextUsed ? `${Math.ceil(100 * reply.contextUsed)}%` : "",
  };
}

function showFigures(reply) {
  for (const [id, text] of Object.entries(figuresOf(reply))) $(id).textContent = text || "–";
}

function viewOf(message) {
  if (message.role === "user") return element("article", { className: "user" }, message.content);
  const view = element("article", { className: "assistant" });
  if (message.thinking) {
    view.append(element("details", { open: !message.content }, element("summary", {}, "Thinking"), message.thinking));
  }
  const speed = message.emulated ? "" : figuresOf(message).speed;
  const figures = [message.tokens && `${message.tokens} tokens`, speed, message.ending].filter(Boolean).join(" · ");
  view.append(element("div", { className: "answer" }, ...renderMarkdown(message.content),
    ...(message.calls ?? []).map((call) => element("pre", {}, `${call.name}(${call.arguments})`))),
    element("p", { className: "figures" }, figures));
  return view;
}

function showChat() {
  $("messages").replaceChildren(...chat.messages.map(viewOf));
  showFigures(chat.messages.at(-1));
  $("scroller").scrollTop = $("scroller").scrollHeight;
}

// Drawing takes cores from the model when both run on the phone, so it is done ten times a second at most.
let redrawTimer = null;
function redrawReplySoon() {
  redrawTimer ??= setTimeout(() => {
    redrawTimer = null;
    const reply = chat.messages.at(-1);
    if (!reply) return;
    const scroller = $("scroller");
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    $("messages").lastChild.replaceWith(viewOf(reply));
    showFigures(reply);
    if (following) scroller.scrollTop = scroller.scrollHeight;
  }, 100);
}

const hasBegun = (reply) => reply.content || reply.thinking || reply.calls.length;

async function receive(messages, reply, signal) {
  const { prefix } = (about ??= await fetchAbout());
  const start = performance.now();
  const body = JSON.stringify({ ...prefix, messages: [...prefix.messages, ...messages], stream: true, timings_per_token: true });
  let finish = null;
  for await (const event of events(await request("v1/chat/completions", { method: "POST", body, signal }))) {
    if (event.error) throw refusal(event.error);
    const choice = event.choices[0];
    reply.content += choice?.delta.content ?? "";
    reply.thinking += choice?.delta.reasoning_content ?? "";
    for (const piece of choice?.delta.tool_calls ?? []) {
      const call = (reply.calls[piece.index] ??= { name: "", arguments: "" });
      call.name += piece.function.name ?? "";
      call.arguments += piece.function.arguments ?? "";
    }
    if (hasBegun(reply)) reply.firstTokenMs ??= performance.now() - start;
    if (event.timings) {
      const { cache_n, prompt_n, predicted_n, predicted_per_second } = event.timings;
      reply.tokens = predicted_n;
      if (predicted_n > 1) reply.tokensPerSecond = predicted_per_second;
      if (about) reply.contextUsed = Math.min(1, (cache_n + prompt_n + predicted_n) / about.n_ctx);
    }
    finish = choice?.finish_reason ?? finish;
    redrawReplySoon();
  }
  if (!finish) throw new Refusal(UNREACHABLE);
  if (finish === "length") throw new Refusal(`The context is full. Start a new chat. ${contextAdvice()}`);
}

function setAnswering(controller) {
  answering = controller;
  document.body.classList.toggle("busy", Boolean(controller));
  $("messages").ariaBusy = Boolean(controller);
  $("stop").hidden = !controller;
  $("send").hidden = Boolean(controller);
}

function setPrompt(text) {
  const prompt = $("prompt");
  if (prompt.value !== text) prompt.value = text;
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight}px`;
}

async function send() {
  const content = $("prompt").value.trim();
  if (!content || answering) return;
  const asked = chat; // another chat may be opened meanwhile
  const reply = { role: "assistant", content: "", thinking: "", calls: [], emulated: about?.emulated };
  asked.messages.push({ role: "user", content });
  // A message that got no text in reply, such as one answered by a call, is left out with that reply.
  const messages = asked.messages.filter((message, index, all) => (all[index | 1] ?? message).content)
    .map(({ role, content }) => ({ role, content }));
  asked.messages.push(reply);
  setPrompt("");
  notify("");
  setAnswering(new AbortController());
  showChat();
  try {
    await receive(messages, reply, answering.signal);
  } catch (error) {
    const stopped = answering.signal.aborted;
    reply.ending = stopped ? "stopped" : "cut short";
    if (!stopped) notify(explain(error));
    if (!hasBegun(reply)) {
      asked.messages.splice(-2);
      setPrompt([content, $("prompt").value].filter(Boolean).join("\n"));
      showChat();
    }
  }
  setAnswering(null);
  redrawReplySoon();
  save(asked);
}

// The history. It is read again for each change, since other tabs write to it too.

const savedChats = () => storage.read("chats") ?? [];

function save(changed) {
  const others = savedChats().filter(({ id }) => id !== changed.id);
  if (!storage.write("chats", changed.messages.length ? [changed, ...others] : others)) {
    notify("This browser could not save the chat. Delete earlier chats to make room.");
  }
  showHistory();
}

function openChat(opened = { id: crypto.randomUUID(), messages: [] }) {
  answering?.abort();
  if (opened.id !== chat?.id) chat = opened;
  storage.write("current", chat.id);
  document.body.classList.remove("browsing");
  if ($("notice").textContent !== LOCKED) notify("");
  showChat();
  showHistory();
}

function deleteChat(id) {
  if (id === chat.id) {
    chat.messages.length = 0;
    openChat();
  }
  save({ id, messages: [] });
}

function showHistory() {
  $("chats").replaceChildren(...savedChats().map((saved) => {
    const title = saved.messages[0].content.slice(0, 80);
    return element("li", { className: saved.id === chat.id ? "current" : "" },
      element("button", { className: "title", onclick: () => openChat(saved) }, title),
      element("button", { className: "icon", ariaLabel: `Delete ${title}`, onclick: () => deleteChat(saved.id) }, "×"));
  }));
}

$("composer").onsubmit = (event) => { event.preventDefault(); send(); };
$("unlock").onsubmit = (event) => { event.preventDefault(); useKey($("key").value); $("key").value = ""; };
$("prompt").oninput = () => setPrompt($("prompt").value);
$("prompt").onkeydown = (event) => {
  // On a touch keyboard, Enter is the only way to start a new line.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  send();
};
$("stop").onclick = () => answering?.abort();
$("new").onclick = () => { openChat(); $("prompt").focus(); };
$("show-history").onclick = $("shade").onclick = () => document.body.classList.toggle("browsing");
addEventListener("hashchange", takeKeyFromLink);
addEventListener("storage", showHistory);
addEventListener("pagehide", () => answering && save(chat));

openChat(savedChats().find(({ id }) => id === storage.read("current")));
if (!takeKeyFromLink()) refresh();
setInterval(() => document.hidden || !$("unlock").hidden || refresh(), 1500);
