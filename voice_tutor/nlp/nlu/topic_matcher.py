"""Finds the conversation topic that a text is about."""

from functools import cached_property

from voice_tutor.domain.talk import Topic
from voice_tutor.nlp.embedder import Embedder, Vector
from voice_tutor.nlp.text.lexicon import extract_content_words
from voice_tutor.nlp.text.normalization import is_chinese, normalize_text

NAME_MIN_SIMILARITY = 0.55  # for a word or two to name a topic
REQUEST_WORDS = extract_content_words(
    "let talk speak chat discuss want like change switch topic subject something thing else different another new "
    "other instead please rather maybe boring enough okay"
)


def extract_subject(request: str) -> str:
    """Return the content words of `request` that do not merely ask for a topic."""
    return " ".join(word for word in normalize_text(request).split() if extract_content_words(word) - REQUEST_WORDS)


class TopicMatcher:
    def __init__(self, topics: dict[str, Topic], embedder: Embedder) -> None:
        self._topics, self._embedder = topics, embedder

    def _list_names(self, topic: Topic) -> list[str]:
        return [topic.id.replace("_", " "), topic.name, topic.title.en, topic.title.native, *topic.keywords]

    @cached_property
    def _name_embeddings(self) -> tuple[list[str], Vector]:
        """The topic id and the embedding of each English name."""
        names = [
            (topic.id, normalize_text(name))
            for topic in self._topics.values()
            for name in self._list_names(topic)
            if not is_chinese(name)
        ]
        return [topic_id for topic_id, _ in names], self._embedder.embed_examples([name for _, name in names])

    def compute_similarities(self, text: str) -> dict[str, float]:
        """Return the cosine similarity of `text` to the nearest name of each topic, by topic id."""
        topic_ids, embeddings = self._name_embeddings
        similarities = (embeddings @ self._embedder.embed_text(normalize_text(text))).tolist()
        return dict(sorted(zip(topic_ids, similarities, strict=True)))  # the last of each id is its highest

    def find_named_topic(self, text: str) -> tuple[Topic, bool]:
        """Return the topic that is nearest to `text`, a name or a request, and whether `text` names that topic."""
        normalized_text = normalize_text(text.replace("_", " "))
        matches = [
            (-len(name), rank, topic.id)
            for topic in self._topics.values()
            for rank, name in enumerate(self._list_names(topic))
            if (name in text if is_chinese(name) else normalize_text(name) == normalized_text)
        ]
        if matches:
            return self._topics[min(matches)[2]], True
        subject = extract_subject(normalized_text)
        similarities = self.compute_similarities(subject)
        topic_id = max(similarities, key=similarities.__getitem__)
        return self._topics[topic_id], bool(subject) and similarities[topic_id] >= NAME_MIN_SIMILARITY
