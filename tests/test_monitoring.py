"""The service's figures for Prometheus."""

from prometheus_client.parser import text_string_to_metric_families
from receiver import Receiver
from serving import ADA, EVE, TERMINAL, bearer, client_of, refusal, send

from facespace import Webhook


def figures(response):
    families = text_string_to_metric_families(response.raise_for_status().text)
    samples = [sample for family in families for sample in family.samples]
    return {(each.name, *sorted(each.labels.values())): each.value for each in samples}


def test_metrics_need_a_token_and_hold_no_name(with_ada):
    with_ada.rename("Ada", "Secret person")
    program = bearer(with_ada, "program", "Secret door")
    with Receiver() as receiver, Webhook(receiver.url) as hook:
        client = client_of(with_ada, webhook=hook)
        for name, photo in ("Secret person", ADA[4]), ("Secret person", EVE[0]), ("Secret", EVE[0]):
            send(client, "verify", name, photo, headers=program)
    client.get("/v1/Secret")
    assert refusal(client.get("/metrics", headers={"Authorization": ""})) == (401, "unauthorized")
    assert refusal(client.get("/metrics", headers=TERMINAL)) == (403, "forbidden")
    response = client.get("/metrics", headers=program)
    assert "secret" not in response.text.lower()
    expected = {
        ("facespace_verdicts_total", "accepted", "unchecked"): 1,
        ("facespace_verdicts_total", "rejected", "unchecked"): 2,
        ("facespace_requests_total", "/v1/verify", "200"): 3,
        ("facespace_requests_total", "401", "other"): 1,
        ("facespace_request_seconds_count", "/v1/verify"): 3,
        ("facespace_webhook_events_total", "delivered"): 3,
        ("facespace_people",): 1,
        ("facespace_gallery_up",): 1,
    }
    assert expected.items() <= figures(response).items()
    with_ada.path.unlink()
    assert figures(client.get("/metrics"))["facespace_gallery_up",] == 0
