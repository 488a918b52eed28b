const dialog = $("#change");
const messagePath = id => `/messages/${encodeURIComponent(id)}`;
const wholeText = async ({path, value}) => value ?? (await (await call("GET", api + path)).json()).text;

// Without `text` to edit, it shows `quote` and asks only for a yes.
function confirmChange({title, note, button, cancel = "Cancel", text, quote, change}) {
  const [editor, confirm, isEdit] = [$("textarea", dialog), $("#change-confirm"), quote === undefined];
  $("#change-title").textContent = title;
  $("#change-note").textContent = note;
  $("[data-do=cancel]").textContent = cancel;
  $(".fault", dialog).textContent = "";
  Object.assign($("#change-text"), {textContent: quote ?? "", hidden: isEdit});
  Object.assign(editor, {value: text ?? "", hidden: !isEdit, disabled: !isEdit});
  Object.assign(confirm, {textContent: button, className: isEdit ? "main" : "main danger"});
  $("form", dialog).onsubmit = async event => {
    event.preventDefault();
    confirm.disabled = true;
    await change(editor.value).catch(showIn($(".fault", dialog)));
    confirm.disabled = false;
  };
  dialog.showModal();
  (isEdit ? editor : $("[data-do=cancel]")).focus();
}

// Offers to erase the replies that repeat the old text, and then shows the page afresh.
async function finishChange(news, items, response) {
  const {echoes = [], forgotten} = await response.json();
  if (forgotten === 0) news = "Nothing was erased. It may have been forgotten already.";
  if (forgotten) for (const item of items) delete item.dataset.id;
  if (!echoes.length) return showAgain(news, items[0]);
  const texts = await Promise.all(echoes.slice(0, 20).map(id => wholeText({path: messagePath(id)})));
  const isOne = echoes.length === 1;
  dialog.onclose = () => showAgain(news, items[0]);
  confirmChange({
    title: `${news} ${isOne ? "One reply repeats" : `${echoes.length} replies repeat`} the old text`,
    note: `A search can still find the old text in ${isOne ? "it" : "them"}.`,
    button: isOne ? "Forget it too" : "Forget them too",
    cancel: "Keep",
    quote: texts.join("\n\n"),
    async change() {
      await call("POST", `${api}/forget`, {ids: echoes});
      for (const {dataset} of $$("[data-id]")) if (echoes.includes(dataset.id)) delete dataset.id;
      dialog.close();
    },
  });
}

async function showAgain(news, item) {
  await checkThread().catch(() => delete sessionStorage[threadKey]);
  // A conversation's address names one of its messages, which may be gone now.
  if (item?.dataset.link) {
    const all = $$("[data-link]"), place = all.indexOf(item);
    const nearest = [...all.slice(0, place + 1).reverse(), ...all.slice(place)].find(one => one.dataset.id);
    history.replaceState(null, "", nearest ? `${nearest.dataset.link}#cited` : $("nav [aria-current]").href);
  }
  reloadWith(news);
}

const ticked = () => $$(".pick:checked").map(box => box.closest("[data-id]"));

function showTicked() {
  const count = ticked().length;
  $("#selection [role=status]").textContent = `${count} selected`;
  $("[data-do=forgetTicked]").disabled = !count;
}

Object.assign(actions, {
  cancel: () => dialog.close(),
  async pin(button, item) {
    const pinned = button.getAttribute("aria-pressed") !== "true";
    await call("PATCH", api + item.dataset.path, {pinned});
    button.setAttribute("aria-pressed", pinned);
  },
  async dismiss(_, {dataset: {path}}) {
    await call("PATCH", api + path, {dismissed: true});
    reloadWith("Dismissed. The message stays in its chat.", ["PATCH", api + path, {dismissed: false}]);
  },
  async correct(_, item) {
    const {path, value} = item.dataset;
    confirmChange({
      title: value ? "Correct this fact" : "Correct this message",
      note: value ? "The old value is erased." : "The old text is erased, with any facts drawn from it.",
      button: "Save",
      text: await wholeText(item.dataset),
      change: async text => finishChange("Corrected.", [item], await call("PATCH", api + path, value ? {value: text} : {text})),
    });
  },
  async forget(_, item) {
    const {path, value} = item.dataset;
    confirmChange({
      title: value ? "Forget this fact?" : "Forget this message?",
      note: `It is erased for good. ${value ? "The messages that it came from stay." : "So are any facts drawn from it."}`,
      button: "Forget",
      quote: await wholeText(item.dataset),
      change: async () => finishChange("Forgotten.", [item], await call("DELETE", api + path)),
    });
  },
  forgetChat({dataset: {session, size}}) {
    confirmChange({
      title: "Forget this chat?",
      note: `All of it is erased for good: ${size}, and any facts drawn from them.`,
      button: "Forget",
      quote: $("h1").textContent,
      change: async () => finishChange("Forgotten.", $$("[data-id]"), await call("POST", `${api}/forget`, {session})),
    });
  },
  select() {
    $("#selection").hidden = !document.body.classList.toggle("selecting");
    for (const box of $$(".pick")) box.checked = false;
    showTicked();
    $($("#selection").hidden ? "main [data-do=select]" : "[data-do=tickAll]").focus({preventScroll: true});
  },
  tick: showTicked,
  tickAll() {
    for (const repeats of $$(".repeats:not(.loose *)")) repeats.open = true;
    for (const box of $$(".pick:not(.loose *)")) box.checked = true;
    showTicked();
  },
  forgetTicked() {
    const items = ticked(), ids = items.map(item => item.dataset.id);
    confirmChange({
      title: `Forget ${counted(ids.length, "message")}?`,
      note: "They are erased for good. So are any facts drawn from them.",
      button: "Forget",
      quote: items.map(item => $(".text", item).textContent.trim().split("\n")[0].slice(0, 200)).join("\n"),
      change: async () => finishChange("Forgotten.", items, await call("POST", `${api}/forget`, {ids})),
    });
  },
  undoImport({dataset: {import: id, file, size}}) {
    confirmChange({
      title: "Undo this import?",
      note: `What it added is erased: ${size}. You can import the file again.`,
      button: "Undo the import",
      quote: file,
      change: async () => finishChange("Undone.", [], await call("DELETE", `${api}/imports/${encodeURIComponent(id)}`)),
    });
  },
});

addEventListener("submit", async event => {
  const form = event.target, place = form.closest(".turn");
  if (!form.matches(".names")) return;
  event.preventDefault();
  const names = new FormData(form).getAll("name");
  if (!names.length && !$("#notes")) return ($(".fault", form).textContent = "Tick at least one name.");
  try {
    await call("PUT", `${api}/names`, {names});
  } catch (error) {
    return showIn($(".fault", form))(error);
  }
  if (place) ask(place);
  else if ($("#notes")) reloadWith("Saved.");
  else form.textContent = `“I” now means ${names.join(" and ")}. You can change that under Standing.`;
});
