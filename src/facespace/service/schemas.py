"""What the API takes and gives, as /openapi.json describes it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, StrictInt, create_model

from facespace import limits
from facespace.events import Event
from facespace.gallery.answers import Enrolment, Identification, Person, Photo, Verification
from facespace.gallery.tokens import Token
from facespace.roles import Role
from facespace.video.liveness import Progress

_NAME: dict[str, Any] = {"type": "string", "minLength": 1, "maxLength": limits.MAX_NAME_LENGTH}
Name = Annotated[str, Field(json_schema_extra=_NAME)]
Size = Annotated[Sequence[int], Field(min_length=2, max_length=2)]
Png = Annotated[str, Field(description="A grey PNG image, as a data: URL.")]
Threshold = Annotated[float | None, Field(description="Null if no score is high enough.")]


def _schema(
    title: str, answer: type, only: Sequence[str] = (), doc: str = "", **changed: Any
) -> Any:
    """The schema of one of the gallery's answers, or of `only` some fields, with any `changed`."""
    kinds = get_type_hints(answer)
    fields: dict[str, Any] = {name: kinds[name] for name in only or kinds}
    return create_model(title, __doc__=doc or answer.__doc__, **fields | changed)


Verified = _schema("Verified", Verification, threshold=Threshold, face=(Png | None, None))
Identity = _schema("Identity", Identification, threshold=Threshold, face=(Png | None, None))
_ADDED = "added", "photos", "warnings", "promise"
Enrolled = _schema("Enrolled", Enrolment, _ADDED, name=str, faces=(list[Png] | None, None))
Verdict = _schema("Verdict", Verification, ["accepted", "live"], "All that a door is told.")
Recognised = _schema("Recognised", Identification, ["name", "live"], "All that a kiosk is told.")
Listed = _schema("Listed", Person, until=(str | None, None))


Advanced = _schema(
    "Advanced",
    Progress,
    id=Annotated[str | None, Field(description="The challenge's new id; null if it has failed.")],
    keep=Annotated[list[int], Field(description="The frames to keep, numbered from 0 as sent.")],
)


class Problem(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    error: Problem


class Health(BaseModel):
    status: str


class Session(BaseModel):
    role: Literal[Role, "full", "verify"] = Field(
        description="The start-up tokens of an owner and a door are called full and verify."
    )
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


class Asking(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name | None = Field(default=None, description="If it must wait, the 429 comes now.")


class People(BaseModel):
    people: list[Listed]  # type: ignore[valid-type]


class Named(BaseModel):
    # An unknown field is refused. A misspelt `photo` would otherwise erase the whole person.
    model_config = ConfigDict(extra="forbid")

    name: Name


class Renaming(Named):
    new_name: Name


class Photos(BaseModel):
    photos: list[Photo]


class Removal(Named):
    photo: StrictInt | None = Field(default=None, description="The id of the one photo to erase.")


class Removed(BaseModel):
    name: str
    removed: int = Field(description="How many templates were erased.")
    note: str | None = Field(description="How to finish, if the model may owe something to them.")


class Tokens(BaseModel):
    tokens: list[Token]


class Grant(Named):
    role: Role


class Granted(Grant):
    token: str = Field(description="The gallery keeps only its hash, so it is given only once.")


Happened = _schema("Happened", Event, time=Annotated[str, Field(description="In ISO 8601.")])


class History(BaseModel):
    kept_for: str | None = Field(description="As in '30 days'; null while the history is off.")
    events: list[Happened]  # type: ignore[valid-type]


class Identified(BaseModel):
    size: Size = Field(description="Of the upright photo, to which boxes refer.")
    results: list[Identity] = Field(description="Largest face first.")  # type: ignore[valid-type]
    photo: Png | None = None


class Sample(BaseModel):
    name: str
    photo: Png


class Samples(BaseModel):
    samples: list[Sample]


_IMAGE = {"type": "string", "format": "binary", "description": "The bytes of an image file."}
_IMAGES = {"type": "array", "items": _IMAGE, "minItems": 1, "maxItems": limits.MAX_UPLOAD_FRAMES}
_CHALLENGE = {"type": "string", "description": "The id of the challenge that the frames answer."}


def _form(optional: str = "challenge", **fields: dict[str, Any]) -> dict[str, Any]:
    required = [key for key in fields if key != optional]
    schema = {
        "type": "object",
        "properties": fields,
        "required": required,
        "additionalProperties": False,
    }
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


ENROLL_FORM = _form(name=_NAME, image=_IMAGES)
VERIFY_FORM = _form(name=_NAME, image=_IMAGES, challenge=_CHALLENGE)
PROGRESS_FORM = _form("rest", challenge=_CHALLENGE, image=_IMAGE, rest=_IMAGE)
IDENTIFY_FORM = _form(image=_IMAGES, challenge=_CHALLENGE)
