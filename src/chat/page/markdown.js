// Model output becomes elements through a list of what is allowed. HTML in it stays text, and images become links.
const ALLOWED_TAGS = new Set(
  "p br hr h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code em strong del a table thead tbody tr th td".split(" "));

const noMatch = () => undefined;
marked.use({ breaks: true, mangle: false, headerIds: false, tokenizer: { html: noMatch, tag: noMatch } });

function allowedCopy(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.textContent;
  if (node.localName === "input") return node.hasAttribute("checked") ? "☑" : "☐";
  const isImage = node.localName === "img";
  const tag = isImage ? "a" : node.localName;
  if (!ALLOWED_TAGS.has(tag)) return node.textContent;
  const copy = document.createElement(tag);
  copy.append(...(isImage ? [node.alt || "image"] : Array.from(node.childNodes, allowedCopy)));
  if (tag === "ol") copy.start = node.start;
  if (tag === "a") {
    const address = node.getAttribute(isImage ? "src" : "href") ?? "";
    if (!/^https?:\/\//i.test(address)) return copy.textContent;
    Object.assign(copy, { href: address, title: address, target: "_blank", rel: "noopener noreferrer" });
  }
  return copy;
}

function renderMarkdown(text) {
  // A parsed document is inert: it runs and loads nothing.
  const parsed = new DOMParser().parseFromString(marked.parse(text), "text/html");
  return Array.from(parsed.body.childNodes, allowedCopy);
}
