"""Which requests are LLM calls, how they are written down, and which placeholders they get."""

import hashlib
import json
import os
from urllib.parse import urlsplit

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixie.llm import keys
from pixie.llm.http import HttpRequest
from pixie.llm.providers import registry, vendors
from pixie.llm.requests import to_request

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
CHAT = {"model": "m", "messages": []}
SIGNED = "AWS4-HMAC-SHA256 Credential=a/20250101/us-east-1/{}/aws4_request"


def http(line, body=b"", **headers):
    """A request as a transport shows it. Nothing is sent."""
    method, url = line.split()
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return HttpRequest(method, url, urlsplit(url).hostname, urlsplit(url).path, named, content)


@pytest.mark.parametrize(
    ("sent", "operation"),
    [
        (http("POST https://api.openai.com/v1/files"), "files"),
        (http("GET http://proxy/v1/files/1", user_agent="AsyncAzureOpenAI/Python 3"), "files"),
        (http("GET http://proxy/v1/messages/batches/1/results", anthropic_version="1"), "batches"),
        (http("GET https://api.openai.com/v1/responses/resp_1"), "poll"),
        (http("POST https://us-east5-aiplatform.googleapis.com/v1/models/imagen:predict"), "predict"),
        (
            http("POST http://proxy/model/m/invoke", {"prompt": "a"}, authorization=SIGNED.format("bedrock")),
            "chat",
        ),
        (http("POST http://localhost:11434/api/chat", CHAT), "chat"),
        (http("POST http://gpu/api/chat", CHAT | {"options": {}}), "chat"),
        (http("POST http://proxy/rerank", {"query": "a", "documents": []}), "rerank"),
        (http("POST https://example.com/v1/files"), None),
        (http("POST https://api.openai.com.example.com/v1/files"), None),
        (http("GET https://www.googleapis.com/drive/v3/files"), None),
        (
            http("GET http://s3/bucket/files/a", authorization=SIGNED.format("s3"), user_agent="Botocore/1"),
            None,
        ),
        (http("GET https://survey.example.com/responses/1"), None),
        (http("POST http://my-app/api/chat", CHAT), None),
        (http("POST http://my-app/model/m/invoke", {"input": "a"}), None),
        (http("POST https://api.openai.com/v1/traces/ingest", {}), None),
        (http("POST https://api.anthropic.com/v1/oauth/token", {}), None),
    ],
    ids=lambda value: getattr(value, "url", value),
)
def test_a_common_path_is_an_llms_only_if_the_host_or_the_client_says_so(sent, operation):
    route = registry.route_of(to_request(sent), sent)
    assert (route and route.endpoint.operation) == operation


def test_a_base_url_in_the_environment_shows_the_vendor(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "gpu:80")
    assert vendors.vendor_of(http("GET http://gpu:80/api/tags")) == "ollama"
    assert vendors.vendor_of(http("GET http://gpu:8000/api/tags")) is None


def test_options_hold_what_changes_the_answer_and_no_credential():
    plain = http("POST http://a/v1/messages?beta=true&key=secret", CHAT, anthropic_version="2023-06-01")
    assert to_request(plain) == {"method": "POST", "path": "/v1/messages", "body": CHAT}
    special = http("POST http://a/v1/messages?api-version=7", CHAT, anthropic_beta="b, oauth-2025-04-20,a")
    assert to_request(special)["options"] == {"anthropic-beta": "a,b", "api-version": "7"}


def test_a_query_stands_for_a_missing_body():
    request = to_request(http("GET http://a/files?limit=2&include=a&include=b&key=secret&api-version=7"))
    assert request["body"] == {"limit": "2", "include": ["a", "b"]}


def test_paths_compare_without_a_vertex_project_or_region():
    path = "/v1/projects/{}/locations/{}/publishers/google/models/{}:generateContent".format
    compared = registry.comparable_path
    assert (
        compared(path("a", "us", "m")) == compared(path("b", "global", "m")) != compared(path("a", "us", "n"))
    )


contents = st.lists(st.sampled_from([b"\r\n", b"--", b"\xff", b"a", b'; name="x"'])).map(b"".join)


@seeded
@given(st.text(max_size=8), st.lists(contents, min_size=2, max_size=3))
def test_a_form_is_its_fields_and_its_files_digests(prompt, files):
    parts = [("image[]", (f"/home/me/{number}.png", content)) for number, content in enumerate(files)]
    form = httpx.Request("POST", "http://a/", data={"prompt": prompt}, files=parts)
    request = to_request(http("POST http://a/", form.read(), content_type=form.headers["content-type"]))
    digests = [{"name": f"{n}.png", "sha256": hashlib.sha256(one).hexdigest()} for n, one in enumerate(files)]
    assert request["body"] == {"prompt": prompt, "image[]": digests}


@seeded
@given(st.binary(min_size=1), st.sampled_from(["", "multipart/form-data; boundary=a"]))
def test_any_body_becomes_an_object(body, content_type):
    assert json.dumps(to_request(http("POST http://a/", body, content_type=content_type))["body"]).startswith(
        "{"
    )


@pytest.fixture
def environ(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    yield os.environ
    keys.use_mode("live")


def test_only_replay_sets_the_placeholders_that_would_outrank_a_cloud_login(environ):
    clouds = {"AWS_BEARER_TOKEN_BEDROCK", "GEMINI_API_KEY", "GOOGLE_API_KEY"}
    keys.use_mode("replay")
    assert clouds | {"ANTHROPIC_FOUNDRY_API_KEY"} < environ.keys() and keys.is_offline()
    keys.use_mode("auto")
    assert "ANTHROPIC_FOUNDRY_API_KEY" in environ and not clouds & environ.keys() and not keys.is_offline()
    keys.use_mode("record")
    assert keys.PLACEHOLDER not in environ.values()


def test_a_placeholder_does_not_shadow_the_other_name_of_a_real_key(environ):
    environ["GEMINI_API_KEY"] = "real"
    keys.use_mode("replay")
    assert environ["GEMINI_API_KEY"] == "real" and "GOOGLE_API_KEY" not in environ


@pytest.mark.parametrize(
    "sent",
    [
        http("POST https://example.com/", x_goog_api_key=keys.PLACEHOLDER),
        http(f"POST https://example.com/?key={keys.PLACEHOLDER}"),
        http("POST https://example.com/", authorization=f"AWS4-HMAC-SHA256 Credential={keys.PLACEHOLDER}/1"),
    ],
)
def test_a_placeholder_is_not_sent_to_a_remote_host(sent):
    with pytest.raises(keys.MissingKeyError):
        keys.refuse_placeholder(sent)


def test_google_refuses_a_key_with_a_400_and_misses_a_file_with_a_403():
    assert keys.is_refusal({"status": 400, "json": {"error": {"details": [{"reason": "API_KEY_INVALID"}]}}})
    assert not keys.is_refusal(
        {"status": 403, "text": "no permission to access the File, or it may not exist"}
    )
