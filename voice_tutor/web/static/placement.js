// The card that starts the placement interview, and its result in the summary.

import { createBilingualText, createElement, createIllustration } from "./dom.js";
import { translate } from "./translations.js";

export function createPlacementCard(app) {
  return createElement("button.scene.card", { type: "button", "data-scene": "placement", onclick: () => app.startTalk({ is_placement: true }) },
    createIllustration("placement"), createElement("strong", {}, translate("placement")), createElement("span.soft", {}, translate("placementPitch")));
}

// `placement.texts` are the level, its range, the reasons and the disclaimer.
export function createPlacementResult(placement) {
  const [headline, ...details] = placement.texts, disclaimer = details.pop();
  return createElement("div.card.placement", {},
    createBilingualText("h2", headline),
    details.map((text) => createBilingualText("p", text)),
    createBilingualText("p.soft", disclaimer));
}
