"""Drives a `VoiceSession` from audio clips. Its clock counts samples, so it never sleeps."""

from collections import deque
from collections.abc import Callable

from voice_tutor.session.playback import SILENT_FRAME
from voice_tutor.session.voice import VoiceSession
from voice_tutor.speech.audio import Samples, split_frames


async def run_recorded_session(
    voice_session: VoiceSession,
    get_next_clip: Callable[[], Samples | None],
    on_mixed_frame: Callable[[Samples], None] | None = None,
) -> None:
    """Feed each clip when the tutor stops speaking. `on_mixed_frame` gets input plus output."""
    clip_frames: deque[Samples] = deque()
    has_tutor_replied = False
    voice_session.start_lesson()
    while not voice_session.is_finished:
        await voice_session.wait_until_idle()
        was_speaking = voice_session.is_tutor_speaking
        frame = clip_frames.popleft() if clip_frames else SILENT_FRAME
        output_frame = voice_session.process_frame(frame)
        if on_mixed_frame:
            on_mixed_frame(frame + output_frame)
        if voice_session.is_tutor_speaking or voice_session.session.state.has_ended:
            continue
        if was_speaking:
            has_tutor_replied = True
            if not voice_session.has_uncommitted_input:
                clip_frames.clear()
        is_awaiting_input = has_tutor_replied or voice_session.session.state.mode == "paused"
        if is_awaiting_input and not clip_frames and not voice_session.has_unanswered_input:
            if (samples := get_next_clip()) is None:
                return
            clip_frames, has_tutor_replied = deque(split_frames(samples)), False
