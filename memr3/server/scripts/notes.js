actions.updateNotes = async button => {
  button.disabled = true;
  $("#notes .fault").textContent = "";
  await whileWaiting($("#notes .work"), ({say, retry, signal}) =>
    follow(`${api}/notes`, {}, "report", {
      progress: ({done, total}) => say(`Call ${done + 1} of ${total}…`),
      retry,
      report({notes, failed, usage}) {
        const cost = `${counted(usage.calls, "call")} and ${counted(usage.input_tokens + usage.output_tokens, "token")}`;
        reloadWith(`Made ${counted(notes, "note")}, with ${cost}.${failed ? " Some replies were of no use, so those messages are still unread." : ""}`);
      },
    }, signal),
  ).catch(error => (error.isStop ? reloadWith("Stopped. What was read is kept.") : showIn($("#notes .fault"))(error)));
  button.disabled = false;
};
