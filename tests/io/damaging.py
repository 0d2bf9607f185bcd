"""Ways to damage a video file, as networks and disks do."""

import av

TS_PACKET = 188


def packets_of(path):
    """Each packet's first byte, size, and whether it is a keyframe, in the file's order."""
    with av.open(path) as container:
        return [(p.pos, p.size, p.is_keyframe) for p in container.demux(video=0) if p.size]


def damage(path, number, how):
    """Spoil a packet: "change" its middle, "zero" all of it, or "lose" it."""
    packets, data = packets_of(path), bytearray(path.read_bytes())
    start, size, _ = packets[number]
    if path.suffix == ".ts" and how == "lose":
        del data[start : packets[number + 1][0]]
    elif path.suffix == ".ts":
        start += TS_PACKET * (size > 2 * TS_PACKET)
        data[start : start + TS_PACKET] = bytes(TS_PACKET * (how == "zero"))
    elif how == "change":
        data[start + size // 3 : start + size * 2 // 3] = bytes(size * 2 // 3 - size // 3)
    else:
        data[start : start + size] = bytes(size * (how == "zero" or path.suffix == ".mp4"))
    path.write_bytes(data)
    return path
