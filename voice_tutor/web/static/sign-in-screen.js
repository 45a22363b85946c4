// The first screen: choosing or creating a profile on a local kiosk, signing in with a PIN, or entering as a guest.

import { createButton, createElement, createIllustration } from "./dom.js";
import { translate } from "./translations.js";

const ERROR_KEYS = { 400: "invalidName", 401: "wrongPin", 404: "profileUnavailable", 409: "nameTaken", 429: "throttled" };

export function createSignInScreen(app) {
  const { profiles, has_pins: hasPins, guests, recording_days: recordingDays } = app.kioskConfig;
  const errorMessage = createElement("p.problem", { role: "alert" });
  // Without a PIN the name is optional, and focusing it would open a phone's keyboard over the Start button.
  const nameInput = createElement("input", { name: "name", required: hasPins, maxlength: 80, autofocus: hasPins, autocomplete: "off", spellcheck: "false" });
  const pinInput = createPinInput("pin", true);
  let isSubmitting = false;

  async function submitSignIn(path, body) {
    if (isSubmitting) return; // a double click would create two profiles
    isSubmitting = true;
    const status = await app.postJson(path, body);
    pinInput.value = "";
    if (status === 204 && (await app.refreshUser())) return app.onSignedIn();
    isSubmitting = false;
    errorMessage.textContent = translate(ERROR_KEYS[status] ?? "unreachable");
  }

  const createProfile = () => submitSignIn("profiles", { name: nameInput.value });

  function onsubmit(event) {
    event.preventDefault();
    if (hasPins) submitSignIn("sign-in", { name: nameInput.value, pin: pinInput.value });
    else createProfile();
  }

  const profileButtons = (profiles ?? []).map(({ id, name }) => createButton(".primary.profile", () => submitSignIn("profiles/open", { id }), translate("continueAs", name)));
  return createElement("section.welcome.card", {},
    createIllustration("welcome"),
    createElement("form", { onsubmit },
      createElement("h1", {}, translate("welcome")),
      createElement("p.soft", {}, translate(sessionStorage.left ?? "pitch")),
      profileButtons,
      createElement("label", {}, translate(hasPins ? "name" : "optionalName"), nameInput),
      hasPins && createElement("label", {}, translate("pin"), pinInput),
      errorMessage,
      createElement(profileButtons.length ? "button" : "button.primary", {}, translate(hasPins ? "signIn" : profileButtons.length ? "newProfile" : "start")),
      profiles && [
        hasPins && createButton("", createProfile, translate("newPinlessProfile")),
        createElement("small.soft", {}, recordingDays ? translate("profileNoteRecorded", recordingDays) : translate("profileNote"))],
      guests && [createButton("", () => submitSignIn("guest"), translate("asGuest")), createElement("small.soft", {}, translate("guestNote"))],
      createElement("a.soft", { href: "/teacher" }, translate("forTeachers"))));
}

// Not type="password", because the browser would offer to save the PIN on a shared computer.
export function createPinInput(name, required) {
  return createElement("input.secret", { name, required, maxlength: 12, inputmode: "numeric", autocomplete: "off" });
}
