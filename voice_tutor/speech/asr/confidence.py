"""Thresholds on ASR confidence, which is Whisper's mean token log probability."""

EVIDENCE_MIN_CONFIDENCE = -0.45  # the transcript can support a correction, or show that other words were said
RELIABLE_WORDS_MIN_CONFIDENCE = -0.55  # short audio is words rather than a filler
CAPTION_OVERRIDE_MIN_CONFIDENCE = -0.8  # the audio is speech, although Whisper also captions it as noise
UNMATCHED_MIN_CONFIDENCE = -0.85  # an utterance that matches no intent is intelligible
ENGLISH_MIN_CONFIDENCE = -0.9  # an utterance that matches no intent is English rather than Chinese
SHORT_SPEECH_MIN_CONFIDENCE = -1.1  # several words in short audio are not noise
VERIFIED_MIN_CONFIDENCE = -1.2  # a transcript is intelligible, however its CTC emissions match it
ANSWER_MIN_CONFIDENCE = -1.5  # an utterance can match a step without being one of its examples
# The ranges over which the clarity penalty and the minimum match probability decrease to zero.
CLARITY_CONFIDENCE_RANGE = (-1.2, -0.5)
MATCH_CONFIDENCE_RANGE = (-0.8, -0.4)
# The confidence of a transcript that other evidence selected, and that Whisper's score does not describe.
EXAMPLE_MATCH_CONFIDENCE = RELIABLE_WORDS_MIN_CONFIDENCE
ACOUSTIC_MATCH_CONFIDENCE = 0.0
