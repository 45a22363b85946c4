"""Finds the existing scene or conversation topic that is nearest to a learner's description."""

from itertools import pairwise

from voice_tutor.content.topics import load_topics
from voice_tutor.domain.scene import Scene
from voice_tutor.domain.talk import Topic
from voice_tutor.nlp.nlu.topic_matcher import TopicMatcher
from voice_tutor.nlp.text.lexicon import extract_content_words
from voice_tutor.nlp.text.normalization import is_chinese, normalize_text
from voice_tutor.nlp.text_models import TextModels

# Cosine similarities. The learner asked for a role-play, so a related scene is preferred to a topic.
# A topic is broader, so it is preferred to a scene that is only distantly related.
RELATED_SCENE_MIN_SIMILARITY = 0.5
PREFERENCE_MARGIN = 0.15


def find_nearest_activity(description: str, scenes: list[Scene], models: TextModels) -> Scene | Topic:
    topics, embedder = load_topics(), models.embedder
    matcher = TopicMatcher(topics, embedder)
    if is_chinese(description):  # the embedder knows only English, so compare characters
        activities: list[Scene | Topic] = [*scenes, *topics.values()]
        return max(activities, key=lambda activity: _count_shared_bigrams(description, activity))
    subject = " ".join(filter(extract_content_words, normalize_text(description).split()))
    embedding = embedder.embed_text(subject)

    def compute_score(scene: Scene) -> float:
        names = [normalize_text(name) for name in (scene.name, scene.title.en, *scene.names)]
        similarity = float((embedder.embed_examples(names) @ embedding).max())
        return similarity + (PREFERENCE_MARGIN if similarity >= RELATED_SCENE_MIN_SIMILARITY else -PREFERENCE_MARGIN)

    similarities = matcher.compute_similarities(subject)
    scored_activities: list[tuple[float, Scene | Topic]] = [
        *((compute_score(scene), scene) for scene in scenes),
        *((similarity, topics[topic_id]) for topic_id, similarity in similarities.items()),
    ]
    return max(scored_activities, key=lambda pair: pair[0])[1]


def _count_shared_bigrams(text: str, activity: Scene | Topic) -> int:
    keywords = activity.keywords if isinstance(activity, Topic) else activity.names
    names = filter(is_chinese, [activity.title.native, *keywords])
    return len({first + second for name in names for first, second in pairwise(name) if first + second in text})
