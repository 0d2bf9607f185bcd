"""A short film with sound."""

from fractions import Fraction

import av
import numpy as np

FPS, SECONDS = 25, 3


def film(path, codec="aac", rate=48000, layout="stereo", delay=0, tracks=1, hiss=0, default=0):
    """A flash and a beep at 1 s and at 2 s. The sound begins `delay` seconds after the picture."""
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", FPS, width=64, height=48)
        sounds = [container.add_stream(codec, rate, layout=layout) for _ in range(tracks)]
        sounds[default].disposition = av.stream.Disposition.default.value
        for index in range(FPS * SECONDS):
            is_marked, samples = index in (FPS, 2 * FPS), rate // FPS
            picture = av.VideoFrame.from_ndarray(
                np.full((48, 64), 255 * is_marked, np.uint8), "gray"
            )
            picture.pts, picture.time_base = index, Fraction(1, FPS)
            container.mux(video.encode(picture))
            wave = 0.8 * is_marked * np.sin(np.arange(samples, dtype=np.float32) * 6283 / rate)
            wave += hiss * np.random.default_rng(index).standard_normal(samples, np.float32)
            for sound in sounds if index >= delay * FPS else []:
                frame = av.AudioFrame.from_ndarray(
                    np.tile(wave, (sound.codec_context.channels, 1)), "fltp", layout
                )
                frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
                frame.pts = index * samples
                container.mux(sound.encode(frame))
        for stream in (video, *sounds):
            container.mux(stream.encode(None))
    return path
