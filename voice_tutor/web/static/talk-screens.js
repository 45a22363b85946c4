// The screen that starts a free conversation, and the list of what a language model remembers from one.

import { createBilingualText, createButton, createElement } from "./dom.js";
import { translate } from "./translations.js";

export function createTopicScreen(app) {
  const subjectInput = createElement("input", { maxlength: 100, autocomplete: "off" });
  const timingOptions = ["now", "end"].map((value) => createElement("label", {},
    createElement("input", { type: "radio", name: "corrections", value, checked: value === (app.currentUser.corrections === "end" ? "end" : (sessionStorage.corrections ?? app.kioskConfig.talk_corrections)) }),
    translate(`corrections_${value}`)));
  const startTalk = (subject) => {
    sessionStorage.corrections = form.elements.corrections.value;
    app.startTalk({ subject, corrections: sessionStorage.corrections });
  };
  const onsubmit = (event) => {
    event.preventDefault();
    startTalk(subjectInput.value);
  };
  const form = createElement("form.card.talk-options", { onsubmit },
    createElement("fieldset", {}, createElement("legend", {}, translate("correctMe")), timingOptions),
    createElement("label", {}, translate("ownTopic"), subjectInput),
    createElement("button.primary", {}, translate("startTalk")));
  return createElement("section", {},
    createElement("div.heading", {}, createElement("h1", {}, translate("chooseTopic")), createButton("", app.showHome, translate("back"))),
    form,
    createElement("div.topics", {}, app.kioskConfig.topics.map((topic) => createButton("", () => startTalk(topic.id), createBilingualText("span", topic.title)))));
}

export function createFactList(app) {
  const deleteFact = async (id) => {
    await app.postJson("facts/delete", { id });
    app.showProgress();
  };
  return app.currentUser.facts.length > 0 && [
    createElement("h2", {}, translate("rememberedFacts")),
    createElement("ul.card.remembered", {}, app.currentUser.facts.map((fact) =>
      createElement("li", {}, createElement("span", { lang: "en" }, fact.text), createButton(".small", () => deleteFact(fact.id), translate("deleteFact")))))];
}
