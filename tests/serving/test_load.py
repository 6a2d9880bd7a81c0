"""Batching and limits. A gate holds the model, so nothing here depends on speed."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
from support.serving import serving, wait_for_queue, wait_until
from support.tiny_models import blotches

import deployrt
from deployrt.media.images import to_bgr
from deployrt.serving import ServerLimits

pytest.importorskip("fastapi")


@pytest.fixture(scope="module")
def photos():
    """Eight JPEG files of different sizes and content."""
    return [cv2.imencode(".jpg", blotches(300, 400 + i, seed=i))[1].tobytes() for i in range(8)]


@contextmanager
def server(gate, **limits):
    app = deployrt.serving.create_app({"m": gate.model}, ServerLimits(**limits))
    with serving(app) as client, ThreadPoolExecutor(64) as pool:
        try:
            yield (
                client,
                lambda data, **params: pool.submit(
                    client.post, "/predict", content=data, params=params
                ),
            )
        finally:
            gate.opened.set()


def assert_answer(response, expected):
    assert response.status_code == 200, response.text
    found = response.json()["detections"]
    assert [one["label_id"] for one in found] == expected.label_ids != []
    np.testing.assert_allclose([one["score"] for one in found], expected.scores, atol=1e-4)
    np.testing.assert_allclose([one["box"] for one in found], expected.boxes, atol=0.05)


def test_64_clients_are_batched_and_each_gets_its_own_answer(gate, tiny, photos, decoded):
    cases = [(photo, conf) for photo in photos for conf in (0.2, 0.3)]
    expected = {case: tiny.predict(*case) for case in cases}
    with server(gate, max_batch=8) as (_, send):
        sent = [(case, send(case[0], conf_threshold=case[1])) for case in cases * 4]
        wait_until(lambda: len(decoded) == 64)
        gate.opened.set()
        for case, response in sent:
            assert_answer(response.result(), expected[case])
    sizes = [size for size, *_ in gate.batches]
    assert (sum(sizes), max(sizes)) == (64, 8)


def test_replicas_run_at_the_same_time(gates, tiny, photos):
    app = deployrt.serving.create_app({"m": [one.model for one in gates]})
    with ThreadPoolExecutor(2) as pool, serving(app) as client:
        try:
            sent = []
            for count, photo in enumerate(photos[:2], 1):
                sent.append(pool.submit(client.post, "/predict", content=photo))
                wait_until(lambda count=count: sum(bool(one.batches) for one in gates) == count)
        finally:
            for one in gates:
                one.opened.set()
        for response, photo in zip(sent, photos, strict=False):
            assert_answer(response.result(), tiny.predict(photo))


def test_image_that_the_model_refuses_fails_alone(gate, tiny, photos, decoded):
    gate.refused_width = 402
    with server(gate) as (_, send):
        first = send(photos[0])
        wait_until(lambda: gate.batches)
        sent = [first, *map(send, photos[1:5])]
        wait_until(lambda: len(decoded) == 5)
        gate.opened.set()
        assert sent[2].result().status_code == 400
        for index in (0, 1, 3, 4):
            assert_answer(sent[index].result(), tiny.predict(photos[index]))
    assert gate.batches[1][0] > 1


@pytest.mark.parametrize("limit", ["max_queue", "max_held_bytes"])
def test_full_queue_is_429_until_it_drains(gate, photos, decoded, limit):
    size = len(photos[0])
    limits = {"max_queue": 3} if limit == "max_queue" else {"max_held_bytes": 3 * size}
    with server(gate, max_body_bytes=size, **limits) as (client, send):
        sent = [send(photos[0]) for _ in range(3)]
        wait_for_queue(client, 3)
        wait_until(lambda: len(decoded) == 3)
        refused = send(photos[0]).result()
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert client.get("/health").status_code == 200
        gate.opened.set()
        assert [response.result().status_code for response in sent] == [200] * 3
        assert send(photos[0]).result().status_code == 200


@pytest.mark.parametrize("route", ["/predict", "/fd/m"])
def test_large_body_is_413_before_it_has_all_arrived(gate, route):
    with server(gate, max_body_bytes=1000) as (client, _):
        for rest in (
            b"Content-Length: 1001\r\n\r\n",
            b"Transfer-Encoding: chunked\r\n\r\n" + (b"200\r\n" + bytes(512) + b"\r\n") * 2,
        ):
            with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection:
                connection.sendall(f"POST {route} HTTP/1.1\r\nHost: test\r\n".encode() + rest)
                assert connection.recv(12) == b"HTTP/1.1 413"
        assert client.post(route, content=bytes(1000)).status_code in (400, 422)
        wait_for_queue(client, 0)


def test_stalled_or_dropped_upload_gives_up_its_place(gate):
    start = b"POST /predict HTTP/1.1\r\nHost: test\r\nContent-Length: 100\r\n\r\nsome"
    with server(gate, max_upload_seconds=0.2) as (client, _):
        with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection:
            connection.sendall(start)
            assert connection.recv(12) == b"HTTP/1.1 408"
        wait_for_queue(client, 0)
    with server(gate, max_upload_seconds=1000) as (client, _):
        with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection:
            connection.sendall(start)
            wait_for_queue(client, 1)
        wait_for_queue(client, 0)


def test_images_wait_encoded_when_the_decoded_ones_fill_the_budget(gate, photos, decoded):
    with server(gate, max_decoded_pixels=2 * 400 * 300) as (client, send):
        sent = [send(photos[0]) for _ in range(8)]
        wait_for_queue(client, 8)
        wait_until(lambda: len(decoded) >= 2)
        assert len(decoded) == 2
        gate.opened.set()
        assert [response.result().status_code for response in sent] == [200] * 8
    assert max(size for size, *_ in gate.batches) <= 2


def test_image_above_the_budget_is_refused_without_decoding(gate, photos, decoded):
    with server(gate, max_decoded_pixels=400 * 300 - 1) as (_, send):
        response = send(photos[0]).result()
    assert (response.status_code, decoded) == (400, [])
    assert "400x300" in response.json()["detail"]


def test_damaged_images_give_their_budget_back(gate, photos):
    gate.opened.set()
    with server(gate, max_decoded_pixels=400 * 300) as (_, send):
        assert [send(photos[0][:2000]).result().status_code for _ in range(2)] == [400, 400]
        assert send(photos[0]).result().status_code == 200


def test_a_lone_request_is_decoded_and_run_on_one_thread(gate, photos, monkeypatch):
    threads = []

    def noting(data):
        threads.append(threading.get_ident())
        return to_bgr(data)

    monkeypatch.setattr("deployrt.serving.served.to_bgr", noting)
    gate.fault = lambda images: threads.append(threading.get_ident())
    gate.opened.set()
    with server(gate) as (_, send):
        assert send(photos[0]).result().status_code == 200
    assert threads == [threads[0]] * 2


def test_drawing_gives_its_budget_back(gate, photos):
    gate.opened.set()
    with server(gate, max_decoded_pixels=400 * 300) as (_, send):
        sent = [send(photos[0], annotated="jpeg") for _ in range(4)]
        assert {one.result().headers["Content-Type"] for one in sent} == {"image/jpeg"}


def test_limits_must_be_positive():
    with pytest.raises(deployrt.OptionError, match="max_batch"):
        ServerLimits(max_batch=0)
