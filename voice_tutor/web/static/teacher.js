// Polls the list of active learners, and redirects to sign-in when the teacher session expires.

const POLL_INTERVAL_MS = 4000;
let previousHtml = "";

setInterval(async () => {
  const response = await fetch("/teacher/now").catch(() => null);
  const activeLearnersElement = document.getElementById("now");
  if (response?.status === 401) location.replace("/teacher");
  else if (response?.ok && activeLearnersElement) {
    const html = await response.text();
    // The server escapes every name in this fragment. Replacing a pressed or focused button would lose its activation.
    if (html !== previousHtml && !activeLearnersElement.matches(":active")) activeLearnersElement.innerHTML = previousHtml = html;
  }
}, POLL_INTERVAL_MS);

addEventListener("pageshow", (event) => event.persisted && location.reload());

document.querySelector("[data-select-all]")?.addEventListener("change", ({ target }) => {
  for (const checkbox of target.form.querySelectorAll("tbody [type=checkbox]")) checkbox.checked = target.checked;
});

// A change of language returns to this page.
document.getElementById("page-path").value = location.pathname.replace(/^\/teacher/, "") + location.search;
