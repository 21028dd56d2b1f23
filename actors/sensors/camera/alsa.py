"""An ALSA microphone and speaker, through FFmpeg."""

import os
from fractions import Fraction

import av

from protocols.media_messages import CHUNK_SAMPLES, SAMPLE_RATE
from protocols.media_settings import AudioSettings
from protocols.services import Layout


class Audio:
    def __init__(self, layout: Layout, settings: AudioSettings) -> None:
        # PyAV brings its own libasound, which would look where it was built: under /tmp.
        os.environ.setdefault("ALSA_CONFIG_DIR", "/usr/share/alsa")
        self._settings = settings

    def open_microphone(self) -> "Microphone":
        return Microphone(self._settings.microphone)

    def open_speaker(self) -> "Speaker":
        return Speaker(self._settings.speaker)


class Microphone:
    def __init__(self, device: str) -> None:
        options = {"sample_rate": str(SAMPLE_RATE), "ch_layout": "mono"}
        self._container = av.open(device, "r", format="alsa", options=options)
        # A card may grant another rate than the one asked for.
        resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE, frame_size=CHUNK_SAMPLES)
        frames = self._container.decode(audio=0)
        self._chunks = (chunk for frame in frames for chunk in resampler.resample(frame))

    def read(self) -> bytes:
        return bytes(next(self._chunks).planes[0])[: 2 * CHUNK_SAMPLES]

    def close(self) -> None:
        self._container.close()


class Speaker:
    def __init__(self, device: str) -> None:
        self._container = av.open(device, "w", format="alsa")
        self._stream = self._container.add_stream("pcm_s16le", rate=SAMPLE_RATE, layout="mono")
        self._container.start_encoding()
        self._written = 0

    def write(self, samples: bytes) -> None:
        packet = av.Packet(samples)
        packet.stream, packet.time_base = self._stream, Fraction(1, SAMPLE_RATE)
        packet.pts = packet.dts = self._written
        self._container.mux(packet)
        self._written += len(samples) // 2

    def close(self) -> None:
        self._container.close()
