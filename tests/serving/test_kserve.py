"""KServe v2, with Triton's own client. The arrays of each task are in test_every_task.py."""

import base64
import gzip
import json
import struct
import zlib

import cv2
import numpy as np
import pytest

import deployrt

pytest.importorskip("fastapi")
http = pytest.importorskip("tritonclient.http")
Refusal = http.InferenceServerException
LIMIT = 100_000


@pytest.fixture(scope="module")
def client(tiny, as_the_command):
    closed = tiny.clone()
    limits = deployrt.serving.ServerLimits(max_body_bytes=LIMIT)
    with as_the_command(deployrt.serving.create_app({"m": tiny, "gone": closed}, limits)) as client:
        yield client, closed


@pytest.fixture(scope="module")
def triton(client, triton_for):
    with triton_for(client[0]) as triton:
        yield triton


def boxes(answer):
    return answer.as_numpy("boxes").tolist()


def test_metadata_and_health(client, triton, picture, image_input):
    server = {"name": "deployrt", "version": deployrt.__version__}
    assert triton.get_server_metadata() == {**server, "extensions": ["binary_tensor_data"]}
    model = triton.get_model_metadata("m", "1")
    assert model["inputs"] == [{"name": "image", "datatype": "BYTES", "shape": [1]}]
    assert triton.is_server_live() and triton.is_server_ready() and triton.is_model_ready("gone")
    assert not triton.is_model_ready("other") and not triton.is_model_ready("m", "2")
    client[1].close()
    assert triton.is_server_live() and triton.is_model_ready("m", "1")
    assert not triton.is_server_ready() and not triton.is_model_ready("gone")
    with pytest.raises(Refusal, match=r"^\[503\] The model gone cannot run"):
        triton.infer("gone", [image_input(picture)])
    with pytest.raises(Refusal, match=r"^\[404\] There is no such route"):
        triton.get_model_config("m")


def test_every_way_to_send_the_file_gives_one_answer(client, triton, tiny, picture, image_input):
    expected, text = tiny.predict(picture).boxes, base64.b64encode(picture)
    inputs = [image_input(picture), image_input(text, binary=False)]
    inputs += [image_input(b"data:image/bmp;base64," + text, binary) for binary in (True, False)]
    for shape, binary in (([-1], True), ([1, -1], True), ([-1], False)):
        numbers = np.frombuffer(picture, np.uint8).reshape(shape)
        inputs.append(http.InferInput("image", list(numbers.shape), "UINT8"))
        inputs[-1].set_data_from_numpy(numbers, binary)
    for one in inputs:
        assert boxes(triton.infer("m", [one])) == expected != []
    for way in ("gzip", "deflate"):
        both = {"request_compression_algorithm": way, "response_compression_algorithm": way}
        assert boxes(triton.infer("m", inputs[:1], model_version="1", **both)) == expected

    length = "Inference-Header-Content-Length"
    raw = client[0].post("/v2/models/m/infer", content=picture, headers={length: "0"})
    answer = http.InferResult.from_response_body(
        raw.content, header_length=int(raw.headers[length])
    )
    assert boxes(answer) == expected


def test_parameters_and_outputs(triton, tiny, picture, image_input):
    sent, given = [image_input(picture)], {"conf_threshold": 0.3, "agnostic_nms": True}
    expected = tiny.predict(picture, **given).filter(classes=[0, 2])
    outputs = [
        http.InferRequestedOutput(name, binary_data=name != "scores")
        for name in ("annotated", "scores", "boxes")
    ]
    given["classes"] = "0,2"
    answer = triton.infer("m", sent, outputs=outputs, parameters=given, request_id="7", priority=1)
    assert (boxes(answer), answer.as_numpy("scores").tolist()) == (expected.boxes, expected.scores)
    assert answer.as_numpy("label_ids") is None
    assert answer.as_numpy("annotated")[0] == cv2.imencode(".jpg", expected.plot(picture))[1].data
    header = answer.get_response()
    assert (header["id"], header["parameters"]) == ("7", {"width": 80, "height": 48})
    nothing = triton.infer("m", sent, parameters={"conf_threshold": 1.0})
    assert nothing.as_numpy("boxes").shape == (0, 4)


def test_errors_reach_the_client_in_words(triton, picture, image_input):
    good, pixels = image_input(picture), http.InferInput("image", [2, 2, 3], "UINT8")
    pixels.set_data_from_numpy(np.zeros((2, 2, 3), np.uint8))
    two = http.InferInput("image", [2], "BYTES").set_data_from_numpy(np.array([picture] * 2, "O"))
    top = http.InferRequestedOutput("scores", class_count=2)
    large = {"inputs": [image_input(bytes(LIMIT))]}
    for changes, message in (
        ({"model_name": "other"}, "404. There is no such model, only m, gone"),
        ({"model_version": "2"}, "404. m has only the version 1"),
        ({"inputs": [image_input(b"text")]}, "400. The image data is not an image"),
        ({"inputs": [image_input(b"")]}, "400. The image data is empty"),
        ({"inputs": [pixels]}, r"400. .*UINT8 \[2, 2, 3\]. Send one image file"),
        ({"inputs": [two]}, r"400. .*BYTES \[2\]. Send one image file"),
        ({"inputs": [good, good]}, "400. The request has 2 inputs"),
        ({"outputs": [http.InferRequestedOutput("masks")]}, "400. m has no output 'masks', only"),
        ({"outputs": [top]}, "400. .*classification"),
        ({"parameters": {"conf": 0.5}}, "422. conf: m takes only conf_threshold"),
        ({"parameters": {"conf_threshold": 50}}, "422. conf_threshold: .*1"),
        (large, "413. The body is above the limit"),
        (large | {"request_compression_algorithm": "gzip"}, "413. The body is above the limit"),
    ):
        with pytest.raises(Refusal, match=f"^.{message}"):
            triton.infer(**{"model_name": "m", "inputs": [good], **changes})
    assert boxes(triton.infer("m", [good]))


def test_malformed_requests_are_refused(client, picture):
    def request(tail=b"", length=None, **changes):
        tensor = {"name": "image", "datatype": "BYTES", "shape": [1]}
        tensor |= {"parameters": {"binary_data_size": len(tail)}} if tail else {}
        header = json.dumps({"inputs": [tensor | changes]}).encode()
        return header + tail, {"Inference-Header-Content-Length": length or str(len(header))}

    element = struct.pack("<I", len(picture)) + picture
    packed, headers = request(element)
    for (body, sent), words in (
        (request(element, length="-1"), "must be a number"),
        (request(element, length="9" * 5000), "must be a number"),
        (request(element, length="99999"), "must be a number"),
        (request(element, length="9"), "Invalid JSON"),
        (request(element, name="other"), "'other'"),
        (request(element, shape="1"), "inputs.0.shape"),
        (request(element, parameters={"binary_data_size": 3}), "binary_data_size is 3"),
        (request(element[:-1]), "its length"),
        (request(b"ab"), "its length"),
        (request(picture, datatype="UINT8", shape=[3]), "shape"),
        (request(datatype="UINT8", data=[256]), "from 0 to 255"),
        (request(data=[3]), "base64"),
        (request(), "base64"),
        ((b"[" * 9999, {}), "Invalid JSON"),
        ((packed, headers | {"Content-Encoding": "gzip"}), "damaged"),
        ((gzip.compress(packed)[:-9], headers | {"Content-Encoding": "gzip"}), "cut short"),
        ((zlib.compress(packed) * 2, headers | {"Content-Encoding": "deflate"}), "after its end"),
    ):
        answer = client[0].post("/v2/models/m/infer", content=body, headers=sent)
        assert answer.status_code in (400, 422) and words in answer.json()["error"], words
    assert client[0].post("/v2/models/m/infer", content=packed, headers=headers).status_code == 200
