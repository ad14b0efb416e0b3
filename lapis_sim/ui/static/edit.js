for (const input of document.querySelectorAll("[data-reloads]")) {
  input.addEventListener("change", () => input.form.requestSubmit());
}

async function follow(run) {
  const [bar, words, cancel, link] = run.children;
  const { address, name } = run.dataset;
  history.replaceState(null, "");  // so that a reload does not start the run again
  cancel.addEventListener("click", () => fetch(address, { method: "POST" }));
  let status;
  do {
    await new Promise((resume) => setTimeout(resume, 250));
    status = await (await fetch(address)).json();
    if (status.jobs) {
      Object.assign(bar, { max: status.jobs, value: status.ended });
      words.textContent = `${status.ended.toLocaleString()} of ${status.jobs.toLocaleString()} jobs`;
    }
  } while (status.running);
  bar.hidden = cancel.hidden = true;
  words.textContent = status.error || `${name} has ended.`;
  run.classList.toggle("alert", Boolean(status.error));
  if (!status.error) {
    Object.assign(link, { href: status.report, hidden: false });
    const label = document.createElement("label");
    const box = document.createElement("input");
    label.append(Object.assign(box, { type: "checkbox", name: "run", value: name }), ` ${name} `);
    document.querySelector(`#finished [value="${name}"]`)?.parentElement.remove();
    document.querySelector("#finished p").prepend(label);
  }
}

document.querySelectorAll("#run").forEach(follow);
