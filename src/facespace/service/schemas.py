"""What the API takes and gives, as /openapi.json describes it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from facespace import limits
from facespace.service.access import Role

Name = Annotated[
    str, Field(json_schema_extra={"minLength": 1, "maxLength": limits.MAX_NAME_LENGTH})
]
Size = Annotated[Sequence[int], Field(min_length=2, max_length=2)]
Png = Annotated[str, Field(description="A grey PNG image, as a data: URL.")]
Threshold = Annotated[float | None, Field(description="Null if no score is high enough.")]
Chance = Annotated[float, Field(description="The estimated chance that a stranger scores so high.")]
Advice = Annotated[
    str | None, Field(description="What to change, if enrolment would refuse this photo.")
]
Live = Annotated[bool | None, Field(description="Null if liveness was not checked.")]
Liveness = Annotated[str, Field(description="The same in words, with the cause of a failure.")]


class Problem(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    error: Problem


class Health(BaseModel):
    status: str


class Session(BaseModel):
    role: Role
    crops: bool = Field(description="Whether the model takes only face crops, not whole photos.")
    crop_size: Size | None = Field(description="Their width and height, if fixed.")
    challenges: bool = Field(description="Whether the model can check liveness.")


class Prompt(BaseModel):
    text: str
    seconds: float = Field(description="How long to film before the next prompt.")


class Issued(BaseModel):
    id: str = Field(description="Send it with the frames, as the field `challenge`.")
    steps: list[str] = Field(description="Of left, right, up and down, as the person sees them.")
    prompts: list[Prompt]
    expires_in: int = Field(description="In seconds.")


class Person(BaseModel):
    name: str
    photos: int


class People(BaseModel):
    people: list[Person]


class Renaming(BaseModel):
    name: Name
    new_name: Name


class Renamed(BaseModel):
    name: str


class Named(BaseModel):
    name: Name


class Photo(BaseModel):
    id: int
    added: datetime | None = Field(description="Null for a photo from a gallery of format 1.")


class Photos(BaseModel):
    photos: list[Photo]


class Removal(Named):
    # A misspelt `photo` must not erase the whole person.
    model_config = ConfigDict(extra="forbid")

    photo: StrictInt | None = Field(default=None, description="The id of the one photo to erase.")


class Removed(BaseModel):
    name: str
    removed: int = Field(description="How many templates were erased.")
    note: str | None = Field(description="How to finish, if the model may owe something to them.")


class Enrolled(BaseModel):
    name: str
    added: int = Field(description="The photos that were new.")
    photos: int = Field(description="How many the person now has.")
    warnings: list[str]
    promise: str = Field(description="A sentence on how the thresholds now stand.")
    faces: list[Png] | None = None


class Verdict(BaseModel):
    """All that the verify-only token is told."""

    accepted: bool
    live: Live


class Recognised(BaseModel):
    """All that the kiosk token is told of a search."""

    name: str | None = Field(description="Null for an unknown face.")
    live: Live


class Verified(Verdict):
    name: str
    score: float
    threshold: Threshold
    chance: Chance
    advice: Advice
    liveness: Liveness
    face: Png | None = None


class Candidate(BaseModel):
    name: str
    score: float


class Identity(BaseModel):
    name: str | None = Field(description="Null for an unknown face.")
    score: float | None = Field(description="Null in an empty gallery.")
    threshold: Threshold
    chance: Chance
    advice: Advice
    live: Live
    liveness: Liveness
    candidates: list[Candidate] = Field(description="The nearest people, matching or not.")
    box: list[float] = Field(min_length=4, max_length=4, description="x, y, width and height.")
    face: Png | None = None


class Identified(BaseModel):
    size: Size = Field(description="Of the upright photo, to which boxes refer.")
    results: list[Identity] = Field(description="One for each face, largest first.")
    photo: Png | None = None


class Sample(BaseModel):
    name: str
    photo: Png


class Samples(BaseModel):
    samples: list[Sample]


_NAME = {"type": "string", "minLength": 1, "maxLength": limits.MAX_NAME_LENGTH}
_IMAGE = {"type": "string", "format": "binary", "description": "The bytes of an image file."}
_IMAGES = {"type": "array", "items": _IMAGE, "minItems": 1, "maxItems": limits.MAX_UPLOAD_FRAMES}
_CHALLENGE = {"type": "string", "description": "The id of the challenge that the frames answer."}


def _form(**fields: dict[str, Any]) -> dict[str, Any]:
    required = [key for key in fields if key != "challenge"]
    schema = {"type": "object", "properties": fields, "required": required}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


ENROLL_FORM = _form(name=_NAME, image=_IMAGES)
VERIFY_FORM = _form(name=_NAME, image=_IMAGES, challenge=_CHALLENGE)
IDENTIFY_FORM = _form(image=_IMAGES, challenge=_CHALLENGE)
