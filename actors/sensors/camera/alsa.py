"""The audio backend for an ALSA microphone and speaker, through FFmpeg."""

import os
from fractions import Fraction

import av

from ducklib.board_probe import sound_device
from protocols.media_settings import AudioSettings
from protocols.media_worker_messages import CHUNK_SAMPLES, SAMPLE_RATE
from protocols.services import Layout


class Audio:
    def __init__(self, layout: Layout, settings: AudioSettings) -> None:
        # PyAV bundles a libasound that would look for its configuration in its build folder.
        os.environ.setdefault("ALSA_CONFIG_DIR", "/usr/share/alsa")
        self._layout = layout
        self._settings = settings

    def open_microphone(self) -> "Microphone":
        return Microphone(sound_device(self._layout, self._settings.microphone, capture=True))

    def open_speaker(self) -> "Speaker":
        return Speaker(sound_device(self._layout, self._settings.speaker))


class Microphone:
    def __init__(self, device: str) -> None:
        options = {"sample_rate": str(SAMPLE_RATE), "ch_layout": "mono"}
        self._container = av.open(device, "r", format="alsa", options=options)
        # The sound card may not support the rate that we asked for.
        resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE, CHUNK_SAMPLES, threads=1)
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
        self._written_samples = 0

    def write(self, samples: bytes) -> None:
        packet = av.Packet(samples)
        packet.stream = self._stream
        packet.time_base = Fraction(1, SAMPLE_RATE)
        packet.pts = packet.dts = self._written_samples
        self._container.mux(packet)
        self._written_samples += len(samples) // 2

    def close(self) -> None:
        self._container.close()
