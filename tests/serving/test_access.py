"""The API key and CORS, on both of uvicorn's stacks. test_browser.py has a real browser's view."""

import pytest
from support.serving import connect, payload, status_from, upload_header

import deployrt

pytest.importorskip("fastapi")
SITE = "https://app.example.com"


def test_key_guards_all_but_probes_and_pages(serve, tiny, picture):
    with serve(tiny, options={"api_key": "sesame\n"}) as client:
        for path in ("/", "/docs", "/health", "/v2/health/live", "/v2/health/ready"):
            assert client.get(path).status_code == 200
        assert client.head("/health").status_code == 200
        assert client.get("/openapi.json").json()["security"] == [{"key": []}]
        tensor = {"name": "image", "datatype": "BYTES", "shape": [1]}
        inputs = [{**tensor, "data": [payload(picture)["data"]["image"]]}]
        for method, path, sent in (
            ("POST", "/predict", {"content": picture}),
            ("POST", "/v1/models/m/predict", {"content": picture}),
            ("POST", "/fd/m", {"json": payload(picture)}),
            ("POST", "/v2/models/m/infer", {"json": {"inputs": inputs}}),
            *(("GET", path, {}) for path in ("/v1/models", "/metrics", "/v2/models/m")),
        ):
            for headers in ({}, {"X-API-Key": "sesam"}, {"Authorization": b"Bearer s\xe9same"}):
                refused = client.request(method, path, headers=headers, **sent)
                assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
                assert "API key" in refused.json()["error" if "v2" in path else "detail"]
            for headers in ({"X-API-Key": "sesame"}, {"Authorization": "bearer sesame"}):
                assert client.request(method, path, headers=headers, **sent).status_code == 200
        with connect(client, upload_header(1000)) as no_body_yet:
            assert status_from(no_body_yet) == 401


def test_cors_answers_only_the_named_origins(serve, tiny, picture):
    def allowed(client, origin, body=picture):
        preflight = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        answers = [
            client.options("/predict", headers=preflight),
            client.post("/predict", content=body, headers={"Origin": origin}),
        ]
        return {answer.headers.get("Access-Control-Allow-Origin") for answer in answers}

    with serve(tiny, options={"cors_origins": ["HTTPS://app.example.com:443/"]}) as client:
        assert allowed(client, SITE) == allowed(client, SITE, b"bad") == {SITE}
        assert allowed(client, f"{SITE}.org") == {None}
    with serve(tiny) as client:
        assert allowed(client, SITE) == {None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"api_key": " "}, "is empty"),
        ({"api_key": "clé"}, "outside ASCII"),
        ({"cors_origins": ["app.example.com"]}, "scheme"),
        ({"cors_origins": [f"{SITE}/page"]}, "no path"),
    ],
)
def test_a_key_or_origin_that_could_never_match_is_refused(tiny, options, message):
    with pytest.raises(deployrt.OptionError, match=message):
        deployrt.serving.create_app({"m": tiny}, **options)


def test_a_programs_own_routes_come_before_the_page_and_need_the_key(tiny):
    from fastapi import FastAPI
    from fastapi.testclient import TestClient

    app, outer = deployrt.serving.create_app({"m": tiny}, api_key="sesame"), FastAPI()
    outer.mount("/vision", app)
    client, key = TestClient(outer), {"X-API-Key": "sesame"}
    assert "Drop a photo" in client.get("/vision/").text
    for path in ("/", "/v2/mine"):
        app.get(path)(lambda: "mine")
        assert client.get(f"/vision{path}", headers=key).json() == "mine"
    assert client.get("/vision/v2/mine").status_code == 401
    assert client.get("/vision/absent", headers=key).json() == {"detail": "Not Found"}
