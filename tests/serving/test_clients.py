"""Clients that stall, leave or arrive all at once, on both of uvicorn's stacks."""

import json
import re
import select
from contextlib import ExitStack, suppress

import pytest
from support.serving import (
    connect,
    payload,
    serving,
    status_from,
    upload_header,
    wait_for_queue,
    wait_until,
)
from support.tiny_models import blotches

import deployrt
from deployrt.serving import connections

pytest.importorskip("fastapi")
STALL_SECONDS = "deployrt.serving.intake.STALL_SECONDS"
HTTP2_OFFER = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda client, sent=b"": stack.enter_context(connect(client, sent))


def hang_up(*sockets):
    for one in sockets:
        one.close()


def read_to_the_end(connection):
    """Raises ``TimeoutError`` if the server keeps it open."""
    with suppress(ConnectionError):
        while connection.recv(4096):
            pass


def test_stalled_uploads_take_no_places(serve, tiny, picture, opened, monkeypatch):
    with serve(tiny, max_queue=4) as client:
        monkeypatch.setattr(STALL_SECONDS, 1000)
        stalled = [opened(client, upload_header(100) + b"some") for _ in range(6)]
        wait_for_queue(client, 6)
        assert client.post("/predict", content=picture).status_code == 200
        monkeypatch.setattr(STALL_SECONDS, 0)
        assert client.post("/predict", content=picture).status_code == 200
        wait_for_queue(client, 5)  # Beyond max_queue, each newcomer ends one.
        hang_up(*stalled)


def test_stalled_uploads_give_up_their_bytes(serve, tiny, picture, opened, monkeypatch):
    monkeypatch.setattr(STALL_SECONDS, 0.2)
    size = len(picture)
    with serve(tiny, max_body_bytes=size, max_held_bytes=3 * size) as client:
        stalled = [opened(client, upload_header(size) + picture[:-1]) for _ in range(3)]
        wait_for_queue(client, 3)
        assert client.post("/predict", content=picture).status_code == 200
        for one in stalled:
            one.sendall(picture[-1:])
        assert sorted(map(status_from, stalled)) == [200, 200, 429]


@pytest.mark.parametrize("chunked", [False, True])
def test_burst_serves_as_many_as_fit(serve, tiny, picture, opened, chunked):
    size, half = len(picture), len(picture) // 2
    header, parts = upload_header(size), [picture[:half], picture[half:]]
    if chunked:
        header = header.replace(b"Content-Length: %d" % size, b"Transfer-Encoding: chunked")
        parts = [b"%x\r\n%s\r\n" % (len(part), part) for part in parts]
        parts[1] += b"0\r\n\r\n"
    with serve(tiny, max_body_bytes=size, max_held_bytes=4 * size) as client:
        uploads = [opened(client, header + parts[0]) for _ in range(8)]
        wait_for_queue(client, 8)
        for one in uploads:
            one.sendall(parts[1])
        statuses = list(map(status_from, uploads))
        assert statuses.count(200) >= 4
        assert set(statuses) <= {200, 429}
        wait_for_queue(client, 0)
        assert client.post("/predict", content=picture).status_code == 200


def test_no_work_is_done_for_clients_that_have_left(serve, gates, picture, opened, decoded):
    gate, base64_body = gates[0], json.dumps(payload(picture)).encode()
    requests = [
        upload_header(len(picture)) + picture,
        upload_header(len(base64_body), "/fd/m") + base64_body,
    ]
    # One runs, two wait decoded, and the rest wait for room to be decoded.
    with serve(gate.model, max_decoded_pixels=3 * 48 * 80) as client:
        staying = opened(client, requests[0])
        wait_until(lambda: gate.batches)
        leaving = [opened(client, request) for request in requests]
        wait_until(lambda: len(decoded) == 3)
        undecoded = [opened(client, request) for request in requests * 3]
        wait_for_queue(client, 9)
        hang_up(*undecoded)
        wait_for_queue(client, 3)
        hang_up(*leaving)
        wait_for_queue(client, 1)
        gate.opened.set()
        assert status_from(staying) == 200
        assert client.post("/predict", content=picture).status_code == 200
        assert 'status="499"' in client.get("/metrics").text
    assert ([size for size, _ in gate.batches], len(decoded)) == ([1, 1], 4)


def test_own_handler_does_not_run_for_a_client_that_has_left(gates, picture, opened):
    class Batching(deployrt.serving.handler.BaseModelHandler):
        @classmethod
        def process(cls, predictor, data, parameters):
            batch = [predictor.accept(blotches())]
            return len(list(predictor.run_many([batch], predictor.settings_for(), True)))

    app, request = deployrt.serving.server.SimpleServer(), upload_header(11, "/n") + b'{"data": 1}'
    app.register("n", Batching, gates[0].model)
    queue = app._service.metrics.registry.get_sample_value
    with serving(app) as client:
        staying = opened(client, request)
        wait_until(lambda: gates[0].batches)
        with connect(client, request):
            wait_until(lambda: queue("deployrt_queue_length") == 2)
        wait_until(lambda: queue("deployrt_queue_length") == 1)
        gates[0].opened.set()
        assert status_from(staying) == 200
        assert client.post("/n", json={"data": 1}).json() == {"result": 1}
    assert len(gates[0].batches) == 2


def test_idle_connections_are_closed(serve, gates, picture, opened, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.5)
    half = b"POST /predict HTTP/1.1\r\nHo"
    with serve(gates[0].model, max_body_bytes=len(picture)) as client:
        working = opened(client, upload_header(len(picture)) + picture)
        idle = [opened(client), opened(client, half)]
        for request, status, more in (
            (b"GET /v1/models HTTP/1.1\r\nHost: test\r\n\r\n", 200, half),
            (upload_header(1 << 30), 413, b"a refused body"),
        ):
            idle.append(opened(client, request))
            assert status_from(idle[-1]) == status
            idle[-1].sendall(more)
        trickling = opened(client, half)

        def trickle_until_closed():
            with suppress(ConnectionError):
                trickling.sendall(b"s")
            return select.select([trickling], [], [], 0)[0]

        wait_until(trickle_until_closed, 30)
        for connection in (*idle, trickling):
            read_to_the_end(connection)
        gates[0].opened.set()
        assert status_from(working) == 200


def test_endless_header_is_refused(serve, tiny, opened, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 1000)
    with serve(tiny) as client:
        connection = opened(client, b"GET /health HTTP/1.1\r\nCookie: ")
        with pytest.raises(ConnectionError):
            for _ in range(512):
                connection.sendall(b"x" * (64 << 10))


def test_offer_of_http2_keeps_its_body(serve, tiny, picture):
    with serve(tiny) as client:
        expected = client.post("/predict?conf_threshold=0.4", content=picture).json()
        assert expected["detections"]
        for body in (picture, iter([picture[:9], picture[9:]])):
            answer = client.post("/predict?conf_threshold=0.4", content=body, headers=HTTP2_OFFER)
            assert answer.json() == expected
        header = upload_header(len(picture))[:-2] + b"Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n"
        with connect(client, header + picture) as in_one_piece:
            assert status_from(in_one_piece) == 200


def test_answers_are_the_same_on_either_stack(serve, tiny, picture, opened):
    expected = {"model": "m", "width": 80, "height": 48, **tiny.predict(picture).to_dict()}
    with serve(tiny) as client:
        for path in ("/predict", "/v1/models/m/predict"):
            for sent in ({"content": picture}, {"files": {"image": picture}}):
                assert client.post(path, **sent).json() == expected
        for _ in range(2):  # Only good queries are remembered.
            refused = client.post("/predict?conf_threshold=2", content=picture)
            assert refused.json()["detail"][0]["loc"] == ["conf_threshold"]
        assert client.post("/v1/models/other/predict", content=picture).status_code == 404
        assert client.get("/predict").status_code == 405

        request = upload_header(len(picture)) + picture
        last = request.replace(b"Host", b"Connection: close\r\nHost", 1)
        with opened(client, request + upload_header(3) + b"bad" + last).makefile("rb") as answers:
            statuses = re.findall(rb"HTTP/1.1 (\d+)", text := answers.read())
        assert statuses == [b"200", b"400", b"200"]
        assert json.loads(text.rpartition(b"\r\n\r\n")[2]) == expected


def test_plain_uvicorn_says_why_the_body_is_lost(tiny, picture):
    pytest.importorskip("httptools")
    with serving(deployrt.serving.create_app({"m": tiny}), http="httptools") as client:
        assert "HTTP/1.1" in client.post("/predict", content=picture, headers=HTTP2_OFFER).text
