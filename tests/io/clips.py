"""Small videos for tests, written with PyAV directly so that they owe nothing to our encoder."""

import os
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from tests.scenes import Scene, texture


def write_video(
    path, frames, *, fps=30, codec="libx264", pix_fmt="yuv420p", times=None,
    options=None, container_options=None,
):  # fmt: skip
    """Encode BGR frames, with B-frames and a keyframe every 12 unless `options` say otherwise."""
    with av.open(f"file:{path}", "w", container_options=container_options or {}) as container:
        default = {"g": "12", "crf": "12", "preset": "veryfast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, fps, options=default | (options or {}))
        stream.codec_context.pix_fmt, stream.codec_context.thread_count = pix_fmt, 1
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, frame in enumerate(frames):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            picture = av.VideoFrame.from_ndarray(frame, "bgr24")
            picture.pts = index if times is None else round(1000 * times[index])
            picture.time_base = Fraction(1, fps if times is None else 1000)
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return path


def small_scene(frames=30, **options):
    return Scene(frames, **{"size": (96, 64), "side": 24} | options)


def difference(a, b):
    """Mean absolute difference in gray levels."""
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def resident_megabytes():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def red_scene(frames=30, **options):
    """One red object on gray, which `write_red_detector` finds."""
    scene = Scene(frames, **{"size": (160, 120), "side": 32} | options)
    scene.sprites = [texture(64, 64, 5, grain=10, contrast=0.6, colour=(50, 50, 220))]
    return scene


def write_red_detector(path):
    """A real ONNX detector of one class, "ball": the box around whatever is bright red."""
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13], metadata_props: ["names" : "{0: 'ball'}"]>
        red (float[1, 3, 160, 160] rgb) => (float[1, 1, 6] found)
        <float least = {0.35}, float sure = {0.9}, int64 one = {1}, float[1, 1, 1] ball = {0}> {
            r, g, b = Split <axis = 1> (rgb)
            redness = Sub (r, g)
            is_red = Greater (redness, least)
            mask = Cast <to = 1> (is_red)
            columns = ReduceMax <axes = [2], keepdims = 0> (mask)
            rows = ReduceMax <axes = [3], keepdims = 0> (mask)
            x1 = ArgMax <axis = 2> (columns)
            y1 = ArgMax <axis = 2> (rows)
            last_x = ArgMax <axis = 2, select_last_index = 1> (columns)
            last_y = ArgMax <axis = 2, select_last_index = 1> (rows)
            x2 = Add (last_x, one)
            y2 = Add (last_y, one)
            corners = Concat <axis = 2> (x1, y1, x2, y2)
            xyxy = Cast <to = 1> (corners)
            any = ReduceMax <axes = [2]> (rows)
            confidence = Mul (any, sure)
            found = Concat <axis = 2> (xyxy, confidence, ball)
        }
    """)
    onnx.save(model, path)
    return path


def repeated(source, path, times):
    """The clip many times over, without encoding it again."""
    with av.open(source) as clip, av.open(path, "w") as container:
        stream = container.add_stream_from_template(clip.streams.video[0])
        packets = [
            (bytes(p), p.pts, p.dts, p.duration, p.is_keyframe) for p in clip.demux() if p.size
        ]
        length = sum(packet[3] for packet in packets)
        for shift in range(0, times * length, length):
            for data, pts, dts, duration, is_keyframe in packets:
                packet = av.Packet(data)
                packet.stream, packet.time_base = stream, clip.streams.video[0].time_base
                packet.pts, packet.dts = pts + shift, dts + shift
                packet.duration, packet.is_keyframe = duration, is_keyframe
                container.mux(packet)
    return path


def tagged(path, moment):
    """The clip, with the time at which it was begun in its tags."""
    copy = path.with_name(f"tagged{path.suffix}")
    with av.open(path) as clip, av.open(copy, "w") as container:
        container.metadata["creation_time"] = moment.isoformat().replace("+00:00", "Z")
        stream = container.add_stream_from_template(clip.streams.video[0])
        for packet in clip.demux():
            if packet.size:
                packet.stream = stream
                container.mux(packet)
    return copy.replace(path)
