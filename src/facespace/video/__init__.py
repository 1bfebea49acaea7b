"""Faces that move: frames from a file or a camera, tracks, and the liveness challenge."""
