// The thread is a list of {question, options, html, text, sources}. It lasts as long as the tab.
const threadKey = `thread ${user}`, HISTORY_TURNS = 4, KEPT_TURNS = 30;
let thread = JSON.parse(sessionStorage[threadKey] ?? "[]");

function saveThread(turns = thread.slice(-KEPT_TURNS)) {
  try {
    sessionStorage[threadKey] = JSON.stringify(turns);
  } catch {
    if (turns.length) saveThread(turns.slice(1)); // the tab's storage is full
  }
}

// Drops each answer that rests on text which is gone, and those after it, which may repeat it.
async function checkThread() {
  if (!thread.some(turn => turn.html)) return;
  const sources = thread.map(turn => turn.sources ?? {});
  const gone = (await (await call("POST", `/thread?${new URLSearchParams({user})}`, {sources})).json()).indexOf(false);
  const note = "This answer was cleared, since something that it may rest on was forgotten or corrected.";
  const cleared = gone < 0 ? [] : thread.slice(gone).filter(turn => turn.html);
  for (const turn of cleared) Object.assign(turn, {html: undefined, text: undefined, sources: undefined, note});
  for (const place of $$(".turn")) if (cleared.includes(place.turn)) drawTurn(place.turn, place);
  saveThread();
}

function drawTurn(turn, place = $("#thread").appendChild(fromTemplate("#turn"))) {
  $("h2", place).textContent = turn.question;
  $(".reply", place).innerHTML = turn.html ?? "";
  $(".again", place).hidden = Boolean(turn.html);
  Object.assign($(".again span", place), {textContent: turn.note ?? "Stopped.", className: turn.failed ? "fault" : "m-note"});
  $("#afresh").hidden = false;
  $("#asker [name=q]").placeholder = "Ask a follow-up";
  return Object.assign(place, {turn});
}

async function ask(place) {
  const {turn} = place, button = $("#asker .main"), {question, options} = turn;
  if (button.disabled) return;
  Object.assign(turn, {html: undefined, text: undefined, sources: undefined, note: undefined, failed: false});
  saveThread();
  button.disabled = $(".again", place).hidden = true;
  $("#answered").textContent = "";
  place.scrollIntoView({block: "start"});
  await whileWaiting($(".reply", place), async ({say, retry, signal}) => {
    await checkThread(); // another tab may have erased what the history would repeat
    const before = thread.slice(0, thread.indexOf(turn)).filter(one => one.html).slice(-HISTORY_TURNS);
    const history = before.flatMap(one => [{role: "user", content: one.question}, {role: "assistant", content: one.text}]);
    await follow(`/ask?${new URLSearchParams({user})}`, {question, history, ...options}, "answer", {
      found: count => say(count ? `Found ${counted(count, "quote")}, and still reading…` : "Searching and reading…"),
      retry,
      answer: answer => Object.assign(turn, answer),
    }, signal);
  }).catch(error => Object.assign(turn, {note: error.message, failed: !error.isStop}));
  button.disabled = false;
  saveThread();
  drawTurn(turn, place).scrollIntoView({block: "start"});
  $("#answered").textContent = turn.text ?? turn.note; // for screen readers
  if (document.activeElement === document.body) $("#asker [name=q]").focus({preventScroll: true});
}

function askNew() {
  const {q, user: _, ...options} = Object.fromEntries(filled(new FormData($("#asker"))));
  const isBackwards = options.since > options.until;
  $("#asker .fault").textContent = isBackwards ? "From is later than To. Swap them." : "";
  if (isBackwards || !q?.trim() || $("#asker .main").disabled) return;
  $("#asker [name=q]").value = "";
  thread.push({question: q, options});
  ask(drawTurn(thread.at(-1)));
}

actions.askAgain = button => ask(button.closest(".turn"));
actions.afresh = () => {
  thread = [];
  saveThread();
  location.reload();
};

if ($("#thread")) {
  const ready = checkThread().then(() => thread.map(turn => drawTurn(turn)).at(-1)?.scrollIntoView({block: "start"}), showIn($("#asker .fault")));
  $("#asker").onsubmit = event => {
    event.preventDefault();
    ready.then(askNew);
  };
  // A question in the address is asked once, and so not again by Back.
  history.replaceState(null, "", `/?${new URLSearchParams({user})}`);
  if ($("#asker [name=q]").defaultValue) ready.then(askNew);
}
