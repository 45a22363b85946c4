"""Measure each model call's latency, and the overhead of running it on a Ray Serve replica.

    python -m benchmarks.cluster

Each call runs in this process and on a replica, in alternating order, with two threads on each.
"""

import asyncio
import json
import random
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from voice_tutor.models.training import read_tsv

from tests.support.lessons import load_assessor, load_lesson, load_speech_models, synthesize_speech
from tests.support.ray_cluster import LocalRayCluster
from voice_tutor.cluster.remote_engines import Cluster
from voice_tutor.config import Settings
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.inference.scheduler import Priority, get_scheduler
from voice_tutor.speech.vad.segmenter import concatenate_segments, segment_recording

TURN_COUNT = 25


async def time_turn(recognizers, assessor, synthesizer, segments, row):
    """Return the duration in seconds of each model call in one spoken turn."""
    state, durations_s = DialogueState(0, row["step"]), {}
    await asyncio.sleep(0.3)  # let the previous model's threads stop spinning

    async def time_call(name, call):
        start_time = time.perf_counter()
        result = await get_scheduler().run_job(Priority.REPLY, call)
        durations_s[name] = time.perf_counter() - start_time
        return result

    utterance = await time_call("transcription", lambda: recognizers.transcribe_segments(segments))
    await time_call("assessment", lambda: assessor.assess_utterance(utterance, state))
    await time_call("synthesis", lambda: synthesizer.synthesize_text("Thank you. I'll put that on your booking."))
    durations_s["total_before_reply"] = sum(durations_s.values())
    utterance_with_emissions = await time_call(
        "ctc_emissions", lambda: recognizers.attach_emissions(utterance, concatenate_segments(segments))
    )
    await time_call("assessment_with_emissions", lambda: assessor.assess_utterance(utterance_with_emissions, state))
    return durations_s


async def measure_overhead(address):
    rows = [row for row in read_tsv(Path(__file__).parent / "data/answers.tsv") if row["expect"] == "fits"]
    rows = random.Random(0).sample([row for row in rows if row["scene"] == "hotel"], TURN_COUNT)
    cluster, engines = Cluster(address, Settings()), load_speech_models().engines
    local_models = (engines.recognizers.result(), load_assessor("hotel"), engines.synthesizers.result()[0])
    remote_models = (cluster.engines.recognizers.result(), cluster.create_remote_assessor(load_lesson("hotel")))
    remote_models += (cluster.engines.synthesizers.result()[0],)
    cluster_task = asyncio.create_task(cluster.maintain_connection())
    durations_s = defaultdict(list)
    for index, row in enumerate([rows[-1], *rows]):  # index 0 is a warm-up
        segments = segment_recording(synthesize_speech(row["text"]))[0]
        order = 1 if index % 2 else -1
        pair = [await time_turn(*models, segments, row) for models in (local_models, remote_models)[::order]][::order]
        for name in pair[0] if index else ():
            durations_s[name].append([turn_durations_s[name] for turn_durations_s in pair])
    cluster_task.cancel()
    await asyncio.wait([cluster_task])
    return {
        name: {
            "local_ms": round(1000 * np.median(pairs, axis=0)[0]),
            "remote_overhead_ms": round(1000 * np.median(np.diff(pairs))),
        }
        for name, pairs in durations_s.items()
    }


if __name__ == "__main__":
    with LocalRayCluster(cpu_count=2) as ray:
        print(json.dumps(asyncio.run(measure_overhead(ray.address)), indent=1))
