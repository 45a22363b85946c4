// Renders the scene's facts as a panel, such as a menu, a booking or a map.

import { createBilingualText, createElement } from "./dom.js";
import { hasTranslation, translate } from "./translations.js";
import { createTappableText } from "./word-lookup.js";

const WIDE_SCREEN_QUERY = matchMedia("(min-width: 60rem)");
WIDE_SCREEN_QUERY.onchange = () => document.querySelector(".facts-panel")?.toggleAttribute("open", WIDE_SCREEN_QUERY.matches);

export function createFactsPanel({ scene, setting, facts, template_values: templateValues }) {
  if (!facts.length) return null;
  const hasSceneTitle = hasTranslation(`factsTitle_${scene}`);
  const isMap = ["street", "hub", "landmark", "place", "turn", "walk_turn", "bus", "line"].every((key) => key in templateValues);
  return createElement(`details.facts-panel.card${hasSceneTitle ? `.${scene}` : ""}`, { open: WIDE_SCREEN_QUERY.matches },
    createElement("summary", {}, translate(hasSceneTitle ? `factsTitle_${scene}` : "factsTitle")),
    createElement("div", { tabindex: 0 },
      createBilingualText("p.situation", setting),
      isMap && createMap(templateValues),
      createElement("ul", {}, facts.map((fact) => createElement("li", {}, createFactEntries(fact.en), fact.native && createElement("small.native", {}, fact.native))))));
}

// Splits a list such as "Steak: $24. Fish: $19." into one entry per item.
function createFactEntries(fact) {
  return fact.split(/(?<=\d)\. (?=[^.]+: )/).map((part) => {
    const [, name, value] = part.match(/^([^:]{1,24}): (.{1,24}?)\.?$/) ?? [];
    return name ? createElement("span.entry", { lang: "en" }, createElement("span", {}, createTappableText(name)), createElement("b", {}, createTappableText(value))) : createElement("span.sentence", { lang: "en" }, createTappableText(part));
  });
}

// Coordinates assume that `templateValues.walk_turn` is "right". They are mirrored otherwise.
function createMap(templateValues) {
  const mirrorX = (x) => (templateValues.walk_turn === "right" ? x : 320 - x);
  const destinationY = (templateValues.turn === "left") === (templateValues.walk_turn === "right") ? 26 : 134;
  const createPath = (className, ...points) => createElement(`path.${className}`, { d: `M${points.map(([pointX, pointY]) => `${mirrorX(pointX)} ${pointY}`).join("L")}` });
  const createLabel = (text, x, y) => createElement("text", { x: mirrorX(x), y }, text.replace(/^the /, ""));
  const createMarker = (className, x, y) => createElement(`circle.${className}`, { cx: mirrorX(x), cy: y, r: 7 });
  return createElement("svg.map", { viewBox: "0 0 320 210", role: "img", "aria-label": translate("factsTitle_directions"), lang: "en" },
    createPath("river", [-10, 62], [205, 62], [215, -10]),
    createPath("street", [50, 210], [50, 0]), createPath("street", [0, 80], [320, 80]), createPath("street", [265, 0], [265, 210]), createPath("street", [0, 172], [320, 172]),
    createPath("walk", [50, 172], [50, 80], [265, 80], [265, destinationY]),
    createPath("ride", [50, 172], [160, 172]), createPath("tram", [160, 172], [265, 80]),
    createMarker("here", 50, 172), createMarker("stop", 160, 172), createMarker("stop", 265, 80), createMarker("goal", 265, destinationY),
    createLabel(templateValues.street, 50, 196), createLabel(templateValues.hub, 168, 196), createLabel("bridge", 50, 50), createLabel("tram", 190, 124),
    createLabel(`${templateValues.bus} · ${templateValues.line}`, 108, 160),
    createLabel(templateValues.landmark, 265, destinationY < 80 ? 102 : 66), createLabel(templateValues.place, 265, destinationY < 80 ? 14 : 156));
}
