// The learner's assignments on the home screen, with due dates, marks and comments.

import { createBilingualText, createButton, createElement } from "./dom.js";
import { getLanguageTag, translate } from "./translations.js";

const RECENT_MARK_MS = 7 * 86_400_000;

// Pending and recently marked assignments are visible, and the others are collapsed.
export function createAssignmentList(app) {
  const { assignments } = app.currentUser, createRows = (items) => items.map((item) => createAssignmentRow(app, item));
  const pending = assignments.filter((item) => item.to_do), others = assignments.filter((item) => !item.to_do).reverse();
  const recent = others.filter((item) => Date.now() - 1000 * item.marked_at < RECENT_MARK_MS), earlier = others.filter((item) => !recent.includes(item));
  return assignments.length > 0 && createElement("div.card.assignments", {},
    createElement("h2", {}, translate("assignments")),
    createElement("div", {}, createRows([...pending, ...recent]),
      earlier.length > 0 && createElement("details", {}, createElement("summary", {}, translate("earlierAssignments", earlier.length)), createRows(earlier))));
}

function createAssignmentRow(app, item) {
  const startAssignment = () => (item.kind === "scene" ? app.startLesson(item.subject) : app.startTalk({ subject: item.subject, is_placement: item.kind === "placement" }));
  const requirement = {
    scene: translate(item.requires_mastery ? "assignmentMaster" : "assignmentFinish"),
    topic: translate("assignmentTalk", `${item.minutes_done} / ${item.minutes}`),
    placement: translate("assignmentPlacement"),
  }[item.kind];
  const dueDate = item.due_date && new Date(`${item.due_date}T12:00`).toLocaleDateString(getLanguageTag(), { weekday: "short", month: "short", day: "numeric" });
  return createElement("div.assignment", {},
    createElement("div", {},
      createBilingualText("strong", { en: item.title.en, native: (app.currentUser.language === "zh" || getLanguageTag() !== "en") && item.title.native }),
      createElement("div.actions", {},
        createElement("span.soft", {}, requirement, dueDate && ` · ${translate("assignmentDue", dueDate)}`),
        item.status === "done" && createElement("span.badge.finished", {}, translate("assignmentDone")),
        item.is_late && createElement("span.badge.late", {}, translate("assignmentLate")),
        item.is_handed_in && createElement("span.badge", {}, translate("assignmentHandedIn")),
        item.mark && createElement("strong", {}, translate("assignmentMark"), item.mark)),
      item.to_do && item.status === "skipped" && createElement("small.problem", {}, translate("assignmentSkipped"))),
    item.to_do && createButton(".small.primary", startAssignment, translate("assignmentStart")),
    item.comment && createElement("p.comment", {}, createElement("span.label", {}, translate("assignmentComment")), item.comment));
}
