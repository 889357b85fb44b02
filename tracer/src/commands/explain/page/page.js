// @ts-check
/// <reference lib="dom" />
/// <reference lib="dom.iterable" />

/**
 * What `mod.rs` exports.
 * @typedef {object} Explainer
 * @property {WebAssembly.Memory} memory
 * @property {(length: number) => number} room_for
 * @property {() => number} explain
 * @property {() => number} answer_length
 */

/** The page holds a whole file in memory. The command does not. */
const MAX_FILE = 256 << 20;
/** A browser would hang while it lays out a longer text in the box. */
const MAX_IN_BOX = 128 << 10;
/** An answer waits until typing has paused for this many milliseconds. */
const PAUSE = 150;

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
function element(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no #${id}`);
  return found;
}

const paste = element("paste", HTMLTextAreaElement);
const picker = element("file", HTMLInputElement);
const answer = element("answer", HTMLElement);
const copy = element("copy", HTMLButtonElement);
const status = element("status", HTMLElement);

/** @returns {Promise<Explainer>} */
async function load() {
  const base64 = element("module", HTMLScriptElement).text;
  const gzip = Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));
  const code = new Blob([gzip]).stream().pipeThrough(
    new DecompressionStream("gzip"),
  );
  const { instance } = await WebAssembly.instantiate(
    await new Response(code).arrayBuffer(),
  );
  return /** @type {Explainer} */ (instance.exports);
}

const loading = load();
let asText = "";

/**
 * @param {string} html
 * @param {string} text
 * @param {string} remark
 */
function show(html, text, remark) {
  // The module has escaped all that came from the input.
  answer.innerHTML = html;
  asText = text;
  copy.hidden = text === "";
  status.textContent = remark;
}

/** @param {Blob} input */
async function explain(input) {
  if (input.size > MAX_FILE) {
    return show("", "", "That is over 256 MiB. Use oomwhy explain for it.");
  }
  try {
    const bytes = new Uint8Array(await input.arrayBuffer());
    const module = await loading;
    // Each call may grow the memory, which replaces its buffer.
    const room = module.room_for(bytes.length) >>> 0;
    new Uint8Array(module.memory.buffer, room).set(bytes);
    const start = module.explain() >>> 0;
    const length = module.answer_length();
    const json = new Uint8Array(module.memory.buffer, start, length);
    /** @type {{html: string, text: string}} */
    const { html, text } = JSON.parse(new TextDecoder().decode(json));
    show(html, text, input instanceof File ? `From ${input.name}` : "");
  } catch (error) {
    show("", "", `This could not be read: ${error}`);
  }
}

function explainPaste() {
  if (paste.value.trim() === "") show("", "", "");
  else explain(new Blob([paste.value]));
}

/** @param {ArrayLike<File> | null | undefined} files */
function explainFile(files) {
  if (!files?.length) return;
  paste.value = "";
  explain(files[0]);
}

let timer = 0;
paste.addEventListener("beforeinput", (event) => {
  if (!event.data || event.data.length <= MAX_IN_BOX) return;
  event.preventDefault();
  clearTimeout(timer);
  explainFile([
    new File([event.data], "your paste, which is too long to show"),
  ]);
});
paste.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(explainPaste, PAUSE);
});
picker.addEventListener("change", () => explainFile(picker.files));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  // Dropped text goes into the box by itself.
  if (event.dataTransfer?.files.length) event.preventDefault();
  explainFile(event.dataTransfer?.files);
});
for (const button of document.querySelectorAll("button[data-example]")) {
  button.addEventListener("click", () => {
    paste.value = button.getAttribute("data-example") ?? "";
    explainPaste();
  });
}
copy.addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(asText);
    status.textContent = "Copied.";
  } catch {
    status.textContent = "The browser refused. Select the answer to copy it.";
  }
});
explainPaste();
