"""Schemathesis against the service's own /openapi.json."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings, strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
)
from serving import ADA, FULL, client_of, quick_model, send

from facespace import Gallery

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Gallery.create(tmp_path_factory.mktemp("spec") / "g", quick_model()) as gallery:
        gallery.enroll("0", ADA[:3])  # a name that generated requests will hit upon
        yield client_of(gallery, hosts=["testserver"])


@pytest.fixture(scope="module")
def spec(client):
    # Generated tokens would keep most requests from getting past the guard.
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    return schemathesis.openapi.from_asgi("/openapi.json", client.app, config=config)


@pytest.mark.parametrize("call", ["enroll", "verify", "identify", "photos", "rename", "remove"])
@settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(draws=strategies.data())
def test_generated_requests_cause_no_server_error(spec, call, draws):
    operation = spec[f"/v1/{call}"]["POST"]
    modes = (operation.as_strategy(mode) for mode in schemathesis.GenerationMode)
    case = draws.draw(strategies.one_of(*modes))
    response = case.call_and_validate(headers={"Authorization": f"Bearer {FULL}"}, checks=CHECKS)
    assert response.status_code not in (401, 403)


@pytest.mark.parametrize("path", ["/health", "/v1/people", "/v1/session", "/v1/samples"])
def test_answers_without_input_fit_the_spec(client, spec, path):
    spec[path]["GET"].validate_response(client.get(path).raise_for_status())


@pytest.mark.parametrize("call", ["enroll", "verify", "identify"])
def test_answers_about_real_images_fit_the_spec(client, spec, call):
    send(client, "enroll", "Ada", ADA[3], params={"force": True})
    force = {"force": True} if call == "enroll" else {}
    name = None if call == "identify" else "Ada"
    response = send(client, call, name, ADA[4], params={"faces": True} | force)
    assert response.status_code == 200
    spec[f"/v1/{call}"]["POST"].validate_response(response)
