// The settings screen: lesson preferences, the PIN, export and deletion.

import { createButton, createElement } from "./dom.js";
import { createPinInput } from "./sign-in-screen.js";
import { getLanguageTag, hasTranslation, translate } from "./translations.js";

const SPEED_LABEL_KEYS = new Map([[0.55, "slowest"], [0.7, "slower"], [0.85, "slightlySlower"], [1, "usual"], [1.1, "slightlyFaster"], [1.25, "fastest"]]);
const TIMEOUT_MULTIPLIERS = [0.5, 1, 1.5, 2, 3, 4];
const EXPORT_FORMATS = ["html", "csv", "json", "txt"];
const PIN_ERROR_KEYS = { 400: "invalidPin", 403: "wrongCurrentPin", 429: "throttled" };

export function createSettingsScreen(app, settings) {
  const exportLinks = EXPORT_FORMATS.map((format) => createElement("a.button", { href: `/api/export.${format}`, download: true }, translate(`export_${format}`)));
  return createElement("section.narrow.settings", {},
    createElement("div.heading", {}, createElement("h1", {}, translate("settings")), createButton(".primary", app.showHome, translate("back"))),
    createPreferences(app, settings),
    !app.currentUser.is_guest && [createElement("h2", {}, translate("pin")), createPinForm(app, settings)],
    createElement("h2", {}, translate("exportTitle")),
    createElement("div.card.actions", {}, exportLinks),
    createElement("h2", {}, translate("deleteTitle")),
    createDeleteForm(app, settings));
}

function createPreferences(app, { profile, levels, languages, can_record: canRecord, recording_days: recordingDays }) {
  // `options` holds [value, label] pairs. The stored value is listed too, since a command can set any number.
  function createSelect(field, options, { hint, disabled } = {}) {
    if (!options.some(([value]) => value === profile[field])) options = [...options, [profile[field], `× ${profile[field]}`]].sort(([first], [second]) => first - second);
    const status = createElement("small.soft", { role: "status" });
    const select = createElement("select", { id: `setting-${field}`, disabled, onchange }, options.map(([value, label]) => createElement("option", { selected: value === profile[field] }, label)));

    async function onchange() {
      const [value] = options[select.selectedIndex];
      status.textContent = "";
      const httpStatus = await app.postJson("settings", { [field]: value });
      if (httpStatus === 401) return app.resetToSignIn();
      if (httpStatus === 204) profile[field] = value;
      else select.selectedIndex = options.findIndex(([optionValue]) => optionValue === profile[field]);
      status.textContent = translate(httpStatus === 204 ? "saved" : "unreachable");
    }

    return createElement("div.field", {},
      createElement("div.row", {}, createElement("label", { for: select.id }, translate(`setting_${field}`)), status),
      select, createElement("small.soft", {}, hint ?? translate(`hint_${field}`)));
  }

  const getLanguageName = (code) => {
    if (hasTranslation(`language_${code}`)) return translate(`language_${code}`);
    return /^[a-z]{2,3}$/.test(code) ? new Intl.DisplayNames(getLanguageTag(), { type: "language" }).of(code) : code;
  };
  if (!languages.includes(profile.language)) languages = [...languages, profile.language];
  return createElement("div.card.preferences", {},
    createSelect("speed", [...SPEED_LABEL_KEYS].map(([speed, key]) => [speed, `× ${speed} · ${translate(key)}`])),
    createSelect("patience", TIMEOUT_MULTIPLIERS.map((multiplier) => [multiplier, multiplier === 1 ? `× 1 · ${translate("usual")}` : `× ${multiplier}`])),
    createSelect("level", levels.map((level) => [level, level])),
    createSelect("corrections", ["all", "normal", "end"].map((amount) => [amount, translate(`amount_${amount}`)])),
    canRecord
      ? createSelect("recordings", [[true, translate("recordingOn", recordingDays)], [false, translate("recordingOff")]])
      : createSelect("recordings", [[profile.recordings, translate("recordingOff")]], { hint: translate("recordingDisabled"), disabled: true }),
    createSelect("language", languages.map((code) => [code, getLanguageName(code)])));
}

function createPinForm(app, settings) {
  const currentInput = createPinInput("current", true), newInput = createPinInput("new", true);
  const status = createElement("p", { role: "status" });

  async function submitPin(newPin) {
    const httpStatus = await app.postJson("pin", { current_pin: currentInput.value, new_pin: newPin });
    if (httpStatus === 401) return app.resetToSignIn();
    if (httpStatus !== 204) return Object.assign(status, { className: "problem", textContent: translate(PIN_ERROR_KEYS[httpStatus] ?? "unreachable") });
    await app.showSettings();
    const newStatus = document.querySelector(".pin-form [role=status]");
    if (newStatus) Object.assign(newStatus, { textContent: translate(newPin ? "pinSaved" : "pinRemoved") }).scrollIntoView({ block: "center" });
  }

  const onsubmit = (event) => {
    event.preventDefault();
    if (newInput.value.trim()) submitPin(newInput.value);
  };
  return createElement("form.card.pin-form", { onsubmit },
    createElement("p.soft", {}, translate(settings.has_pin ? "pinSet" : "pinUnset", app.currentUser.learner)),
    settings.has_pin && createElement("label", {}, translate("currentPin"), currentInput),
    createElement("label", {}, translate("newPin"), newInput),
    createElement("div.actions", {},
      createElement("button", {}, translate("savePin")),
      settings.has_pin && settings.can_remove_pin && createButton("", () => currentInput.reportValidity() && submitPin(""), translate("removePin"))),
    status);
}

function createDeleteForm(app, settings) {
  const pinInput = createPinInput("confirmation", true);
  const errorMessage = createElement("p.problem", { role: "alert" });

  async function onsubmit(event) {
    event.preventDefault();
    const httpStatus = await app.postJson("me/delete", { current_pin: pinInput.value });
    if (httpStatus === 204) app.signOut("deleted");
    else if (httpStatus === 401) app.resetToSignIn();
    else errorMessage.textContent = translate(PIN_ERROR_KEYS[httpStatus] ?? "unreachable");
  }

  return createElement("form.card", { onsubmit },
    createElement("label.confirmation", {}, createElement("input", { type: "checkbox", required: true }), translate("deleteConfirmation")),
    settings.has_pin && createElement("label", {}, translate("confirmPin"), pinInput),
    errorMessage,
    createElement("div.actions", {}, createElement("button.destructive", {}, translate("deleteProfile"))));
}
