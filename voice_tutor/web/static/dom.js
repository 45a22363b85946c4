// DOM builders. String children become text nodes, so user input is never parsed as HTML.

const SVG_TAGS = new Set(["svg", "g", "path", "circle", "rect", "text", "title"]);

// `selector` is a tag with classes, such as "p.soft". Falsy children are omitted.
export function createElement(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  setChildren(element, ...children);
  return element;
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

export function createButton(classes, onclick, ...children) {
  return createElement(`button${classes}`, { type: "button", onclick }, ...children);
}

// Renders `text.en`, with the translation `text.native` below it.
export function createBilingualText(selector, text) {
  return createElement(selector, {}, createElement("span", { lang: "en" }, text.en), text.native && createElement("small.native", {}, text.native));
}

export function createDiff(changes) {
  const tagByChangeType = { kept: "span", gone: "del", new: "ins" };
  return createElement("p.difference", { lang: "en" }, changes.map(([changeType, words]) => [createElement(tagByChangeType[changeType], {}, words), " "]));
}

const ICON_PATHS = {
  again: "M4 11a8 8 0 1 1 2.3 6.3M4 4v7h7",
  slower: "M3 17h2c0-9 13-9 13 0h1a2.5 2.5 0 1 0-1.5-4.5M7 17v3M15 17v3M5 17h13",
  help: "M9 18h6M10 21h4M8.5 14.5a6 6 0 1 1 7 0L15 16H9z",
  withdraw: "M4 5h16v11H10l-4 4v-4H4zM10 8.5l4 4M14 8.5l-4 4",
  play: "M8 5v14l11-7z",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3",
  speaker: "M4 9v6h4l5 4V5L8 9zM16.5 9a4 4 0 0 1 0 6M19 6.5a8 8 0 0 1 0 11",
  keyboard: "M3 7h18v11H3zM7 11h.1M11 11h.1M15 11h.1M8 15h8",
  pause: "M9 6v12M15 6v12",
  tick: "M5 13l4 4L19 7",
};

export function createIcon(name) {
  return createElement("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, createElement("path", { d: ICON_PATHS[name] }));
}

// The names of the files in art/, which the server lists.
export const illustrationNames = new Set();

export function createIllustration(name) {
  if (name === "words" || name === "shadowing") name = "review";
  if (name === "placement") name = "talk";
  return createElement("img.picture", { loading: "lazy", src: `/static/art/${illustrationNames.has(name) ? name : "scene"}.svg`, alt: "" });
}
