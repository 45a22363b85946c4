// Signs out an inactive learner after `idle_s` seconds, with a warning dialog first.

import { createButton, createElement } from "./dom.js";
import { translate } from "./translations.js";

const WARNING_DURATION_S = 20;
const KEEP_ALIVE_INTERVAL_MS = 15000;

export function startIdleMonitor(app, tabChannel) {
  const idleTimeoutS = app.kioskConfig.idle_s;
  let lastActivityMs = Date.now(), lastKeepAliveMs = lastActivityMs, warningDialog;

  function recordActivity() {
    if (Date.now() - lastActivityMs < 500) return;
    tabChannel.postMessage("awake");
    lastActivityMs = Date.now();
    if (lastActivityMs - lastKeepAliveMs < Math.min(KEEP_ALIVE_INTERVAL_MS, idleTimeoutS * 250)) return;
    lastKeepAliveMs = lastActivityMs;
    app.postJson("touch").then((status) => status === 401 && app.resetToSignIn());
  }

  const timer = setInterval(() => {
    const remainingS = Math.ceil(idleTimeoutS - (Date.now() - lastActivityMs) / 1000);
    if (remainingS > Math.min(WARNING_DURATION_S, idleTimeoutS / 2)) {
      warningDialog?.remove();
      warningDialog = null;
    } else if (remainingS > 0) {
      warningDialog ??= showWarningDialog();
      warningDialog.querySelector("p").textContent = translate("signingOut", remainingS);
    } else {
      clearInterval(timer);
      app.signOut();
    }
  }, 500);

  const controller = new AbortController(), { signal } = controller;
  function stop() {
    clearInterval(timer);
    controller.abort();
  }

  for (const eventName of ["pointerdown", "keydown", "wheel"]) addEventListener(eventName, recordActivity, { capture: true, passive: true, signal });
  tabChannel.addEventListener("message", ({ data }) => { if (data === "awake") lastActivityMs = Date.now(); }, { signal });
  return { recordActivity, stop };
}

function showWarningDialog() {
  const dialog = createElement("dialog.card", {}, createElement("h2", {}, translate("stillThere")), createElement("p"), createButton(".primary", () => dialog.close(), translate("stay")));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
