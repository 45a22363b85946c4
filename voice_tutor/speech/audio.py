"""Audio sample types, framing, level measurement and file I/O."""

import io
import re
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt
import soxr

from voice_tutor.errors import UserError

if TYPE_CHECKING:
    import av

Samples = npt.NDArray[np.float32]  # mono, -1 to 1; at SAMPLE_RATE unless inside an `Audio`

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 320  # 20 ms, which both webrtcvad and the echo canceller accept
FRAME_S = FRAME_SAMPLES / SAMPLE_RATE
MAX_FILE_S = 1800  # for a file that replaces microphone input
MAX_RECORDING_S = 120  # for a file that is assessed as a single answer
MP3_SIZE_PATTERN = re.compile(rb"\xff.{12,37}(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)
MIN_STREAMED_SIZE = 0x7FFF_0000  # streamed WAV headers hold a placeholder size of 2 or 4 GB
MAX_OGG_PAGE_SIZE = 65_307
OGG_TABLE_OFFSET = 22  # of a page's segment sizes, after its magic number and version
SIZE_TOLERANCE_BYTES = 512
MIN_CHANNEL_POWER_RATIO = 0.01  # relative to the loudest channel


@dataclass(frozen=True)
class Audio:
    samples: Samples
    sample_rate: int

    def resample_to(self, sample_rate: int) -> Samples:
        if sample_rate == self.sample_rate:
            return self.samples
        resampled: Samples = soxr.resample(self.samples, self.sample_rate, sample_rate)
        return resampled


def make_silence(duration_s: float, sample_rate: int = SAMPLE_RATE) -> Samples:
    return np.zeros(round(duration_s * sample_rate), np.float32)


def compute_level_db(samples: Samples) -> float:
    """Return the RMS level in dBFS. Digital silence is -100."""
    return float(10 * np.log10(np.dot(samples, samples) / len(samples) + 1e-10))


def split_frames(samples: Samples) -> Samples:
    """Return one row of `FRAME_SAMPLES` per frame. The last row is zero-padded."""
    return np.pad(samples, (0, -len(samples) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)


def read_audio(path: Path, max_duration_s: int = MAX_FILE_S) -> Samples:
    import av

    too_long_error = UserError(f"{path} is over {max_duration_s // 60} minutes long. Cut it up.")

    def limit_duration(av_frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        duration_s = 0.0
        for frame in av_frames:
            if (duration_s := duration_s + frame.samples / frame.sample_rate) > max_duration_s + FRAME_S:
                raise too_long_error
            yield frame

    try:
        # Check only regular files in advance, because a pipe can be read only once.
        if path.is_file() and _exceeds_duration(path, max_duration_s):
            raise too_long_error
        if path.is_file() and _is_truncated(path):
            raise UserError(f"{path} is cut short: it is smaller than its header says. Copy it again.")
        with _open_container(path) as container:
            # Concatenated recordings may differ in sample rate or channel layout.
            parts = groupby(
                limit_duration(container.decode(audio=0)),
                lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name),
            )
            return np.concatenate(
                [make_silence(0), *(_downmix_channels(_resample_channels(part)) for _, part in parts)]
            )
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise UserError(f"{path} is not readable audio, or is cut short. Use WAV, MP3, M4A, Ogg or FLAC.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


@contextmanager
def _open_container(path: Path) -> Iterator[av.container.InputContainer]:
    import av

    # Pass a file object, so that FFmpeg never interprets `path` as a URL.
    with path.open("rb") as file, av.open(file, "r") as container:
        yield container


def _is_truncated(path: Path) -> bool:
    """Check the sizes in headers, since FFmpeg accepts a truncated WAV, MP3 or Ogg file."""
    with path.open("rb") as file:
        header = file.read(10)
        if header.startswith(b"OggS"):
            file.seek(max(path.stat().st_size - MAX_OGG_PAGE_SIZE, 0))
            page = file.read().rpartition(b"OggS\0")[2]
            table_end = OGG_TABLE_OFFSET + sum(page[OGG_TABLE_OFFSET - 1 : OGG_TABLE_OFFSET])
            return len(page) < table_end + sum(page[OGG_TABLE_OFFSET:table_end])
        if header.startswith(b"ID3"):  # skip the tag; its size is a 7-bit syncsafe integer
            file.seek(10 + sum(byte << 7 * (3 - index) for index, byte in enumerate(header[6:])))
        else:
            file.seek(0)
        offset, header = file.tell(), file.read(64)
    if header.startswith(b"RIFF"):
        size = int.from_bytes(header[4:8], "little")
    else:
        match = MP3_SIZE_PATTERN.match(header)
        size = int.from_bytes(match[1]) if match else 0
    return path.stat().st_size - offset + SIZE_TOLERANCE_BYTES < size < MIN_STREAMED_SIZE


def _exceeds_duration(path: Path, max_duration_s: int) -> bool:
    """Sum packet durations without decoding. Streamed WAV and MP3 headers are unreliable."""
    with _open_container(path) as container:
        tick_s = float(container.streams.audio[0].time_base or 0)
        ticks = accumulate(packet.duration or 0 for packet in container.demux(audio=0))
        # Allow 1 s for encoder padding.
        return any(total_ticks * tick_s > max_duration_s + 1 for total_ticks in ticks)


def _resample_channels(av_frames: Iterator[av.AudioFrame]) -> npt.NDArray[np.int16]:
    """Return int16 samples at `SAMPLE_RATE`, with one column per channel."""
    import av

    first = next(av_frames)
    resampler = av.AudioResampler(format="s16", rate=SAMPLE_RATE)
    pcm = bytearray()
    for frame in chain([first], av_frames, [None]):
        for block in resampler.resample(frame):
            pcm += block.to_ndarray().tobytes()
    return np.frombuffer(pcm, np.int16).reshape(-1, first.layout.nb_channels)


def _downmix_channels(channels: npt.NDArray[np.int16]) -> Samples:
    """Downmix to mono. FFmpeg would attenuate one-channel speech and cancel opposite phases."""
    signs = np.ones(1, np.float32)
    if channels.shape[1] > 1 and len(channels):
        covariance = np.cov(channels[:: 1 + len(channels) // 200_000].T, bias=True)
        power = covariance.diagonal()
        is_active = power >= MIN_CHANNEL_POWER_RATIO * power.max()
        signs = (np.where(covariance[power.argmax()] < 0, -1, 1) * is_active).astype(np.float32)
    weights = signs / np.float32(32768 * np.count_nonzero(signs))
    mono: Samples = np.einsum("sc,c->s", channels[:, : len(weights)], weights)
    return mono


def encode_pcm(samples: Samples) -> bytes:
    return bytes((samples.clip(-1, 1) * 32767).astype("<i2"))


def encode_wav(samples: Samples) -> bytes:
    """Return a 16-bit WAV file, which unlike Ogg plays in every browser."""
    file = io.BytesIO()
    with wave.open(file, "wb") as wav_writer:
        wav_writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        wav_writer.writeframes(encode_pcm(samples))
    return file.getvalue()


def encode_opus(samples: Samples) -> bytes:
    """Return an Ogg Opus file of about 3 kB per second."""
    import av

    file = io.BytesIO()
    with av.open(file, "w", "ogg") as container:
        options = {"b": "24k", "compression_level": "3"}
        stream = container.add_stream("libopus", SAMPLE_RATE, options, layout="mono")
        container.mux([*stream.encode(_make_av_frame(samples)), *stream.encode(None)])
    return file.getvalue()


def is_opus_recording(data: bytes) -> bool:
    """Return whether `data` is one Ogg Opus stream of at most `MAX_RECORDING_S`, without decoding it."""
    import av

    try:
        with av.open(io.BytesIO(data), "r", format="ogg") as container:
            [stream] = container.streams
            duration_s = sum(packet.duration or 0 for packet in container.demux()) * (stream.time_base or 0)
            return data.startswith(b"OggS\0") and stream.name == "opus" and 0 < duration_s <= MAX_RECORDING_S
    except av.FFmpegError, AttributeError, IndexError, ValueError:
        return False


def transcode_to_mp3(encoded_audio: bytes) -> bytes:
    """Return the audio file `encoded_audio` as MP3, or b"" if it cannot be decoded."""
    import av

    file = io.BytesIO()
    try:
        with av.open(io.BytesIO(encoded_audio), "r") as source, av.open(file, "w", "mp3") as container:
            stream = container.add_stream("libmp3lame", SAMPLE_RATE, {"b": "32k"}, layout="mono")
            for frame in [*source.decode(audio=0), None]:
                container.mux(stream.encode(frame))
    except av.FFmpegError, IndexError:
        return b""
    return file.getvalue()


def _make_av_frame(samples: Samples) -> av.AudioFrame:
    import av

    block = av.AudioFrame.from_ndarray(samples.clip(-1, 1)[None], format="flt", layout="mono")
    block.sample_rate = SAMPLE_RATE
    return block


class AudioWriter:
    """Writes audio incrementally, in the format that the extension of `path` selects."""

    def __init__(self, path: Path) -> None:
        import av

        is_ogg = path.suffix.lower() == ".ogg"
        try:
            self._container = av.open(str(path.absolute()), "w")
            codec = "libopus" if is_ogg else self._container.default_audio_codec
            stream = self._container.add_stream(codec, rate=SAMPLE_RATE, layout="mono")
            assert isinstance(stream, av.AudioStream)
            stream.cctx.bit_rate = 32_000  # applies to lossy codecs only
            self._stream = stream
            self._container.start_encoding()
        except OSError as error:
            raise UserError(f"Cannot write {path.name}: {error.strerror}.") from error
        except (av.FFmpegError, ValueError) as error:
            raise UserError(f"Cannot write audio to {path.name}. End its name in .wav.") from error

    def write(self, samples: Samples) -> None:
        self._container.mux(self._stream.encode(_make_av_frame(samples)))

    def close(self) -> None:
        self._container.mux(self._stream.encode(None))
        self._container.close()
