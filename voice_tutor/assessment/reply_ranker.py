"""Ranks everything in a scene that may answer a question, against no answer. See models/train_reply_ranker.py.

One network shortlists the candidates by their features, the cross-encoder reads the shortlist, and a second network
combines its logits with those features. A linear layer on the question's embedding adds how often scenes answer such
questions. No input is specific to a scene, so a teacher's scene needs no training data.
"""

import numpy as np

from voice_tutor.assessment.reply_candidates import CandidateIndex, Question, ReplyCandidate
from voice_tutor.dialogue.state import get_template_values
from voice_tutor.domain.scene import Scene
from voice_tutor.inference.mlp import Mlp
from voice_tutor.nlp.nlu.act_model import DialogueActModel

SHORTLIST_SIZE = 5
SHORTLIST_MIN_LOGIT = -4.5
CERTAIN_MIN_LOGIT = 3.0  # the rest of the shortlist is then not read


class ReplyRanker:
    def __init__(self, scene: Scene, candidate_index: CandidateIndex, act_model: DialogueActModel) -> None:
        self._scene, self._index, self._act_model = scene, candidate_index, act_model
        self._shortlist_network, self._ranking_network = Mlp("reply_shortlist"), Mlp("reply_ranking")
        self._question_prior = Mlp("question_prior")

    def rank_replies(self, question: Question, required_id: str = "") -> list[tuple[ReplyCandidate, float]]:
        """Return the shortlisted candidates, and the one with `required_id`, the best first.

        Each has the log odds that it answers `question`, as opposed to no candidate answering it.
        """
        candidates, features = self._index.compute_features(question)
        logits = self._shortlist_network.compute_logits(features)
        shortlist = [row for row in np.argsort(-logits)[:SHORTLIST_SIZE] if logits[row] >= SHORTLIST_MIN_LOGIT]
        required_rows = [row for row, candidate in enumerate(candidates) if candidate.id == required_id]
        question_logit = float(self._question_prior.compute_logits(self._index.embed_question(question)))
        values, ranking = get_template_values(self._scene, question.state), []
        for row in dict.fromkeys(required_rows + shortlist):
            reply = self._index.render_reply(candidates[row], values)
            inputs = [*features[row], self._act_model.compute_reply_logit(question.text, reply)]
            logit = float(self._ranking_network.compute_logits(inputs)) + question_logit
            ranking.append((candidates[row], logit))
            if logit >= CERTAIN_MIN_LOGIT and row in shortlist[: len(ranking)]:
                break
        return sorted(ranking, key=lambda item: -item[1])
