// Checks the size of an upload of lesson files, and completes the preview's lists of learners.

document.querySelector("[data-max-bytes]")?.addEventListener("change", ({ target }) => {
  const totalBytes = [...target.files].reduce((sum, file) => sum + file.size, 0);
  target.setCustomValidity(totalBytes > target.dataset.maxBytes ? target.dataset.limitText : "");
  target.reportValidity();
});

// The options are added on first use, because 200 files and 2,000 learners would make 400,000 elements.
for (const select of document.querySelectorAll("[data-needs-all-learners]")) {
  const addOptions = () => select.querySelector("optgroup") || select.append(document.getElementById("all-learners").content.cloneNode(true));
  for (const eventName of ["pointerdown", "focus"]) select.addEventListener(eventName, addOptions);
}
