"""Sequences of frames that follow a challenge: real heads from Pointing'04, and moved prints."""

import cv2
import numpy as np

# Each move as Pointing's tilt and pan. A negative pan is the person's own left.
MOVES = {"left": (0, -1), "right": (0, 1), "up": (1, 0), "down": (-1, 0)}


def poses(steps, furthest=30):
    """(tilt, pan) in degrees for each frame: out to each move and back, 15 degrees a frame."""
    out = list(range(15, furthest + 1, 15))
    path = [(0, 0)] * 2
    for step in steps:
        tilt, pan = MOVES[step]
        path += [(tilt * angle, pan * angle) for angle in [*out, *out[::-1], 0]]
    return path


def head(data, person, series, pose):
    """The photo of one of Pointing's people in this pose."""
    tilt, pan = pose
    pattern = f"person{person:02d}{series}[0-9][0-9]{tilt:+d}{pan:+d}.jpg"
    return next((data / "pointing04" / f"Person{person:02d}").glob(pattern))


def moved_print(pixels, middle, size, pose, bend=0j):
    """A print of a face of this `size` at `middle` (x + iy), turned as a head would be to `pose`.

    `bend` curls it, across (real part) and down (imaginary part). At 1 its radius is the face's
    size, and its middle is nearest to the camera.
    """
    height, width = pixels.shape[:2]
    y, x = (np.mgrid[:height, :width] - np.array([[[middle.imag]], [[middle.real]]])) / size
    tilt, pan = np.radians(pose)

    def seen_at(u, v):
        depth = (bend.real * u.clip(-1, 1) ** 2 + bend.imag * v.clip(-1, 1) ** 2) / 2
        u, depth = u * np.cos(pan) + depth * np.sin(pan), depth * np.cos(pan) - u * np.sin(pan)
        v, depth = v * np.cos(tilt) + depth * np.sin(tilt), depth * np.cos(tilt) - v * np.sin(tilt)
        nearness = 4 / (4 + depth).clip(1)
        return u * nearness, v * nearness

    # Each pixel's place on the print is found by correcting a guess, step by step.
    u, v = x.astype(np.float32), y.astype(np.float32)
    for _ in range(12):
        seen_x, seen_y = seen_at(u, v)
        u, v = (u + x - seen_x).clip(-4, 4), (v + y - seen_y).clip(-4, 4)
    columns, rows = np.float32(u * size + middle.real), np.float32(v * size + middle.imag)
    return cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def write_video(path, frames, fps=5):
    """An AVI file of RGB frames of one size."""
    writer = None
    for frame in frames:
        if writer is None:
            writer = cv2.VideoWriter(
                str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, frame.shape[1::-1]
            )
        writer.write(np.ascontiguousarray(frame[:, :, ::-1]))
    writer.release()
    return path


def in_a_room(photo, step=0):
    """A frame of 640x480 with this RGB photo in it, a little further on at each `step`."""
    frame, (height, width) = np.full((480, 640, 3), 120, np.uint8), photo.shape[:2]
    left = (640 - width) // 2 - 40 + 3 * step % 80
    frame[60 : 60 + height, left : left + width] = photo
    noise = np.random.default_rng(step).normal(0, 2, (480, 640, 1))
    return (frame + noise).clip(0, 255).astype(np.uint8)
