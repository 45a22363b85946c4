// Prints the slips, and updates the preview of a class list in place when one of its fields changes.

document.getElementById("print")?.addEventListener("click", () => print());

const form = document.getElementById("preview");
let changeCount = 0;
let pendingUpdate = Promise.resolve();
let changedFields = {}; // not yet sent. Only these are posted, because the other fields may be out of date

async function updatePreview() {
  const [sentChangeCount, body] = [changeCount, new URLSearchParams(changedFields)];
  changedFields = {};
  const response = await fetch(form.action, { method: "POST", body }).catch(() => null);
  const html = response?.ok ? await response.text() : "";
  const updatedForm = new DOMParser().parseFromString(html, "text/html").getElementById("preview");
  if (!updatedForm) return form.submit(); // shows the error page
  if (sentChangeCount !== changeCount) return;
  const { id: focusedId, value: focusedValue, type } = document.activeElement;
  form.replaceChildren(...updatedForm.children);
  form.ariaBusy = null;
  const focusedElement = document.getElementById(focusedId);
  focusedElement?.focus({ preventScroll: true });
  if (type === "text" && focusedElement && focusedElement.value !== focusedValue) {
    focusedElement.value = focusedValue; // the teacher is still typing
    focusedElement.addEventListener("blur", queueUpdate, { once: true });
  }
}

function queueUpdate({ target }) {
  changedFields[target.name] = target.type === "checkbox" ? Number(target.checked) : target.value;
  changeCount += 1;
  form.ariaBusy = "true";
  pendingUpdate = pendingUpdate.then(updatePreview);
}

form?.addEventListener("change", queueUpdate);
