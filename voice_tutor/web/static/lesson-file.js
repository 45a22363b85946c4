// The form that saves one lesson as a file for a teacher. It appears only on a learner's own machine,
// and not for a member of a class, whose teacher already has the lesson.

import { createElement, setChildren } from "./dom.js";
import { getLanguage, getLanguageTag, translate } from "./translations.js";

// With a `scene`, the form offers only that scene's latest lesson.
export function createLessonFileForm(app, scene) {
  if (!app.kioskConfig.profiles || app.currentUser.has_class) return null;
  const container = createElement("div");
  fetch("/api/lessons").then((response) => response.json()).then((lessons) => {
    const offeredLessons = scene ? lessons.filter((lesson) => lesson.scene === scene).slice(0, 1) : lessons;
    if (offeredLessons.length) setChildren(container, createElement("h2", {}, translate("handInTitle")), createForm(offeredLessons));
  }).catch(() => null);
  return container;
}

function createForm(lessons) {
  const options = lessons.map(({ id, title, updated }) => createElement("option", { value: id },
    `${(getLanguage() === "zh" && title.native) || title.en} · ${new Date(updated * 1000).toLocaleString(getLanguageTag(), { dateStyle: "medium", timeStyle: "short" })}`));
  const status = createElement("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    const { lesson, student_id } = form.elements;
    const url = `/api/lessons/${lesson.value}/file?${new URLSearchParams({ student_id: student_id.value })}`;
    const response = await fetch(url).catch(() => null);
    status.textContent = response?.ok ? "" : translate("handInFailed");
    if (!response?.ok) return;
    const download = decodeURIComponent(response.headers.get("content-disposition").split("''")[1]);
    createElement("a", { href: URL.createObjectURL(await response.blob()), download }).click();
  };
  const form = createElement("form.card.lesson-file", { onsubmit },
    createElement("p.soft", {}, translate("handInPitch")),
    createElement("label", {}, translate("handInLesson"), createElement("select", { name: "lesson" }, options)),
    createElement("label", {}, translate("handInStudentId"), createElement("input", { name: "student_id", maxlength: 80 })),
    createElement("button", {}, translate("handInSave")),
    status);
  return form;
}
