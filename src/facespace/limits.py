"""The stated limits on input. Past one, the input is refused with a `LimitError`."""

MAX_PIXELS = 100_000_000
MAX_IMAGE_BYTES = 500_000_000
MAX_FACES_IN_A_PHOTO = 1_000
# A decision searches so many frames of a video, which are five minutes.
MAX_VIDEO_FRAMES = 1_500
MAX_MANIFEST_ROWS = 2_000_000
MAX_SCORE_ROWS = 50_000_000
MAX_TABLE_BYTES = 4_000_000_000
MAX_METHOD_BYTES = 100_000
MAX_GALLERY_MODEL_BYTES = 990_000_000
MAX_NAME_LENGTH = 200
MAX_TOKENS = 1_000
MAX_SWEEP_CELLS = 500_000

# The service: one request's body, the photos in it, the time to send it, and all bodies at once.
MAX_UPLOAD_BYTES = 64_000_000
MAX_UPLOAD_PHOTOS = 16
MAX_UPLOAD_FRAMES = 100
MAX_UPLOAD_SECONDS = 120
MAX_HELD_BYTES = 512_000_000
