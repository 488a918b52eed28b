"use strict";
// Stored text is set only as textContent or value. What goes into innerHTML is the server's.
const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const {api, user, zone} = document.body.dataset;
const filled = pairs => [...pairs].filter(([, value]) => value);
const fromTemplate = id => $(id).content.firstElementChild.cloneNode(true);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sentence = text => text.replace(/^[a-z](?=[a-z']* )/, first => first.toUpperCase()); // not a file's name
const showIn = place => error => (place.textContent = error.message);
const actions = {}; // by the data-do of a button

let toastTimer;
function toast(text, undo) {
  const button = Object.assign(document.createElement("button"), {textContent: "Undo", className: "quiet"});
  button.onclick = () => call(...undo).then(() => location.reload(), error => toast(error.message));
  $(".toast").replaceChildren(text, ...(undo ? [button] : []));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $(".toast").replaceChildren(), undo ? 15000 : 5000);
}

// `undo` is the arguments of the call that takes the change back.
function reloadWith(news, undo) {
  sessionStorage.news = JSON.stringify([news, undo]);
  location.reload();
}

async function call(method, url, body, {headers = {}, signal} = {}) {
  const isFile = body instanceof File;
  if (body && !isFile) [body, headers] = [JSON.stringify(body), {...headers, "Content-Type": "application/json"}];
  const unreachable = "The server cannot be reached. Is it running?";
  const response = await fetch(url, {method, body, headers, signal}).catch(() => {
    throw new Error(unreachable + (isFile ? " If this is a folder, zip it." : ""));
  });
  if (response.ok) return response;
  if (response.status === 401) {
    throw new Error(api ? "Your key no longer works. Sign out, and sign in with another." : "That key was not accepted.");
  }
  // What is not JSON is a proxy's own reply.
  const {detail} = await response.json().catch(() => ({detail: `${unreachable} (Error ${response.status})`}));
  throw new Error(sentence(detail));
}

// Gives each event's data to the handler of that name, which must include `last`.
async function follow(url, body, last, handlers, signal) {
  const response = await call("POST", url, body, {headers: {Accept: "text/event-stream"}, signal});
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const read = () => reader.read().catch(() => ({done: true}));
  let hasEnded = false;
  for (let rest = "", chunk; !(chunk = await read()).done; ) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const [, name, data] = event.match(/^event: (.*)\ndata: (.*)/) ?? [];
      if (name === "error") throw new Error(sentence(JSON.parse(data).detail));
      handlers[name]?.(JSON.parse(data));
      hasEnded ||= name === last;
    }
  }
  if (!hasEnded) throw new Error("The connection to the server was lost.");
}

// Runs work that waits for a model, and shows its time, its retries and a Stop button in `place`.
async function whileWaiting(place, work) {
  const line = fromTemplate("#waiting"), stop = new AbortController(), start = Date.now();
  const timer = setInterval(() => {
    const seconds = Math.round((Date.now() - start) / 1000);
    $(".time", line).textContent = seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  }, 1000);
  const causes = {timeout: "did not reply in time", rate: "is busy", connection: "cannot be reached"};
  const say = text => ($("[role=status]", line).textContent = text);
  const retry = ({cause, attempt, most}) => say(`The model ${causes[cause] ?? "failed"}. Try ${attempt} of ${most}…`);
  $("button", line).onclick = () => stop.abort();
  place.replaceChildren(line);
  try {
    await work({say, retry, signal: stop.signal});
  } catch (error) {
    throw stop.signal.aborted ? Object.assign(new Error("Stopped."), {isStop: true}) : error;
  } finally {
    clearInterval(timer);
    line.remove();
  }
}

addEventListener("click", async ({target}) => {
  try {
    await actions[target.dataset?.do]?.(target, target.closest("[data-path]"));
  } catch (error) {
    toast(error.message);
  }
});

actions.signOut = async () => {
  sessionStorage.clear();
  await call("POST", "/sign-out");
  location = "/";
};

$("#sign-in")?.addEventListener("submit", event => {
  event.preventDefault();
  sessionStorage.clear();
  const headers = {Authorization: `Bearer ${encodeURIComponent($("#sign-in input").value.trim())}`};
  call("POST", "/sign-in", undefined, {headers}).then(() => location.reload(), showIn($("#sign-in .fault")));
});

$(".who select")?.addEventListener("change", ({target}) => target.form.submit());

const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `memr3-zone=${ownZone}; path=/; samesite=strict; max-age=31536000`;
if (api && zone !== ownZone && location.pathname !== "/" && document.cookie.includes("memr3-zone")) location.reload();

if (sessionStorage.news) toast(...JSON.parse(sessionStorage.news));
delete sessionStorage.news;
addEventListener("load", () => {
  $("#cited")?.focus({preventScroll: true});
  ($("#cited mark") ?? $("#cited"))?.scrollIntoView({block: $("#cited mark") ? "center" : "start"});
});
// A page that the browser keeps whole for the Back button may hold text that is forgotten by then.
addEventListener("pagehide", event => event.persisted && document.body.replaceChildren());
addEventListener("pageshow", event => event.persisted && location.reload());
