// A file is sent as a dry run, again for each change to its preview, and then for good.
let importing = Promise.resolve();

function optionsOf(row) {
  const options = {}, columns = {};
  for (const [name, value] of filled(new FormData($(".preview", row) ?? undefined))) {
    if (name.startsWith("column ")) columns[name.slice(7)] = JSON.parse(value);
    else options[name] = value;
  }
  return Object.keys(columns).length ? {...options, columns: JSON.stringify(columns)} : options;
}

function sendFile(row, isPreview) {
  const [place, bar, note, fault] = ["div", "progress", ".state", ":scope > .fault"].map(one => $(one, row));
  const query = new URLSearchParams({user, name: row.file.name, dry_run: isPreview, ...optionsOf(row)});
  const focused = place.contains(document.activeElement) && document.activeElement.name;
  bar.removeAttribute("value");
  [place.inert, bar.hidden, note.textContent, fault.textContent] = [true, false, "Waiting…", ""];
  const handlers = {
    progress({done, total}) {
      Object.assign(bar, {max: total || 1, value: done});
      note.textContent = `${isPreview ? "Reading" : "Storing"}… ${Math.floor((100 * done) / (total || 1))}%`;
    },
    html: html => (place.innerHTML = html),
    past: html => ($("#past").innerHTML = html),
  };
  importing = importing.then(async () => {
    note.textContent = "Uploading…";
    await follow(`/import?${query}`, row.file, "html", handlers).catch(showIn(fault));
    [place.inert, bar.hidden, note.textContent] = [false, true, ""];
    const again = $$("[name]", place).find(one => one.name === focused);
    if (row !== $("#imports").firstElementChild) return;
    (again ?? $("[required], input[name=name], .main, a", place))?.focus({preventScroll: !again});
    if (!again) row.scrollIntoView({block: "start"}); // whose memory it is comes before the button
  });
}

function previewFiles(files) {
  for (const file of files) {
    const row = Object.assign(fromTemplate("#import-row"), {file});
    $("bdi", row).textContent = file.name;
    row.onchange = ({target}) => target.closest(".preview") && sendFile(row, true);
    row.onsubmit = event => {
      if (!event.target.matches(".preview")) return;
      event.preventDefault();
      // Enter in a field has just sent its change, which is to be seen before it is stored.
      if (!$("div", row).inert) sendFile(row, event.submitter?.value !== "store");
    };
    $("#imports").prepend(row);
    sendFile(row, true);
  }
}

actions.chooseFiles = () => $("[type=file]").click();
actions.dropPreview = button => button.closest(".report").remove();

if ($("#imports")) {
  $("[type=file]").onchange = ({target}) => {
    previewFiles(target.files);
    target.value = "";
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, event => {
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") previewFiles(event.dataTransfer.files);
    });
  }
}
