"use strict";
// Stored text is set only as textContent or value. What goes into innerHTML is the server's.
const $ = (selector, root = document) => root.querySelector(selector);
const api = document.body.dataset.api;
const dialog = $("#change");
const filled = pairs => [...pairs].filter(([, value]) => value);

function toast(text) {
  $(".toast").textContent = text;
  setTimeout(() => ($(".toast").textContent = ""), 5000);
}

async function call(method, url, body, headers = {}) {
  if (body && !(body instanceof File)) {
    [body, headers] = [JSON.stringify(body), {"Content-Type": "application/json"}];
  }
  const response = await fetch(url, {method, body, headers}).catch(() => {
    const isFile = body instanceof File;
    throw new Error(isFile ? "The upload failed. Is the server running? If this is a folder, zip it." : "The server cannot be reached. Is it running?");
  });
  if (response.ok) return response;
  const {detail} = await response.json().catch(() => ({detail: `Error ${response.status}.`}));
  throw new Error(detail);
}

// Gives each event's data to the handler of that name.
async function follow(response, handlers) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const [, name, data] = event.match(/^event: (.*)\ndata: (.*)/) ?? [];
      if (name === "error") throw new Error(JSON.parse(data).detail);
      handlers[name]?.(JSON.parse(data));
    }
  }
}

const showIn = place => error => {
  place.textContent = `Error: ${error.message}`;
};

// The answer is kept for the Back button, until memory changes in this tab.
async function ask() {
  const {q: question, user, ...options} = Object.fromEntries(filled(new URLSearchParams(location.search)));
  if (!question) return;
  const isReturn = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (isReturn && sessionStorage.asked === location.search) {
    $("#answer").innerHTML = sessionStorage.answer;
    return;
  }
  const url = `/ask?${new URLSearchParams(user ? {user} : {})}`;
  await follow(await call("POST", url, {question, ...options}), {
    html: html => ($("#answer").innerHTML = html),
  });
  $("#answered").textContent = $("#answer .m-reply").textContent; // for screen readers
  Object.assign(sessionStorage, {answer: $("#answer").innerHTML, asked: location.search});
}

// Without `text` to edit, it shows `quote` and asks only for a yes.
function confirmChange({title, note, button, text, quote, change}) {
  const [editor, confirm, isEdit] = [$("textarea", dialog), $("#change-confirm"), quote === undefined];
  $("#change-title").textContent = title;
  $("#change-note").textContent = note;
  $(".fault", dialog).textContent = "";
  Object.assign($("#change-text"), {textContent: quote ?? "", hidden: isEdit});
  Object.assign(editor, {value: text ?? "", hidden: !isEdit, disabled: !isEdit});
  Object.assign(confirm, {textContent: button, className: isEdit ? "main" : "main danger"});
  $("form", dialog).onsubmit = async event => {
    event.preventDefault();
    confirm.disabled = true;
    sessionStorage.clear();
    await change(editor.value).catch(showIn($(".fault", dialog)));
    confirm.disabled = false;
  };
  dialog.showModal();
  (isEdit ? editor : $("[data-do=cancel]")).focus();
}

function showAgain(news, link) {
  sessionStorage.news = news;
  if (link) history.replaceState(null, "", link);
  location.reload();
}

const wholeText = async ({path, value}) => value ?? (await (await call("GET", api + path)).json()).text;

const actions = {
  async pin(button, item) {
    const pinned = button.getAttribute("aria-pressed") !== "true";
    await call("PATCH", api + item.dataset.path, {pinned});
    button.setAttribute("aria-pressed", pinned);
  },
  async correct(_, item) {
    const {path, value} = item.dataset;
    confirmChange({
      title: value ? "Correct this fact" : "Correct this message",
      note: value ? "The old value is erased." : "The old text is erased, with any facts drawn from it.",
      button: "Save",
      text: await wholeText(item.dataset),
      async change(text) {
        await call("PATCH", api + path, value ? {value: text} : {text});
        showAgain("Corrected.", item.id && `${item.dataset.link}#cited`);
      },
    });
  },
  async forget(_, item) {
    const {path, value, link} = item.dataset;
    confirmChange({
      title: value ? "Forget this fact?" : "Forget this message?",
      note: `It is erased for good. ${value ? "The messages that it came from stay." : "So are any facts drawn from it."}`,
      button: "Forget",
      quote: await wholeText(item.dataset),
      async change() {
        await call("DELETE", api + path);
        // A conversation's address names one of its messages, which may be this one.
        const all = [...document.querySelectorAll("[data-link]")], place = all.indexOf(item);
        const neighbour = (all[place - 1] ?? all[place + 1])?.dataset.link;
        showAgain("Forgotten.", link && (neighbour ? `${neighbour}#cited` : $("nav [aria-current]").href));
      },
    });
  },
  async signOut() {
    sessionStorage.clear();
    await call("POST", "/sign-out");
    location = "/";
  },
  cancel: () => dialog.close(),
  chooseFiles: () => $("[type=file]").click(),
};

addEventListener("click", async ({target}) => {
  try {
    await actions[target.dataset?.do]?.(target, target.closest("[data-path]"));
  } catch (error) {
    toast(error.message);
  }
});

async function importFile(file, row) {
  const [form, bar, note] = [$("#import"), $("progress", row), $(".m-note", row)];
  const query = new URLSearchParams([["name", file.name], ...filled(new FormData(form))]);
  note.textContent = "Uploading…";
  sessionStorage.clear();
  await follow(await call("POST", `${form.action}&${query}`, file), {
    progress({done, total}) {
      Object.assign(bar, {max: total || 1, value: done});
      note.textContent = `Reading… ${Math.floor((100 * done) / (total || 1))}%`;
    },
    html: html => ($("div", row).innerHTML = html),
  });
}

let importing = Promise.resolve();
function importFiles(files) {
  for (const file of files) {
    const row = $("#import-row").content.firstElementChild.cloneNode(true);
    $("bdi", row).textContent = file.name;
    $("#imports").prepend(row);
    importing = importing.then(() => importFile(file, row)).catch(error => {
      $("div", row).remove();
      showIn($(".fault", row))(error);
    });
  }
}

if ($("#import")) {
  $("[type=file]").onchange = ({target}) => {
    importFiles(target.files);
    target.value = "";
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, event => {
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") importFiles(event.dataTransfer.files);
    });
  }
}

$("#sign-in")?.addEventListener("submit", event => {
  event.preventDefault();
  const headers = {Authorization: `Bearer ${encodeURIComponent($("#sign-in input").value.trim())}`};
  const refused = () => ($("#sign-in .fault").textContent = "That key was not accepted.");
  call("POST", "/sign-in", undefined, headers).then(() => location.reload(), refused);
});

if ($("#answer")) {
  ask().catch(error => {
    $("#answer").replaceChildren();
    showIn($("#ask-fault"))(error);
  });
}
if (sessionStorage.news) toast(sessionStorage.news);
delete sessionStorage.news;
addEventListener("load", () => {
  $("#cited")?.focus({preventScroll: true});
  ($("#cited mark") ?? $("#cited"))?.scrollIntoView({block: $("#cited mark") ? "center" : "start"});
});
// A page that the browser kept whole may show text that has been forgotten since.
addEventListener("pageshow", event => event.persisted && location.reload());
