"""The page, other sites' scripts and an annotated video, in a real browser."""

import json
import shutil

import cv2
import pytest
from support.browser import open_tab
from support.ocr import tiny_page, tiny_pipeline
from support.serving import serving, wait_until
from support.tiny_models import blotches
from support.videos import moving, record

import deployrt
from deployrt.cli import main

pytest.importorskip("fastapi")
MARKUP = ["<img src=x onerror=alert(1)>", "</td><script>alert(2)</script>", "a &amp; b"]
ROWS = "[...document.querySelectorAll('tr')].map(row => [...row.cells].map(one => one.innerText))"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with open_tab(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Another site: its folder, and its origin."""
    from starlette.staticfiles import StaticFiles

    folder = tmp_path_factory.mktemp("site")
    (folder / "index.html").write_text("<!doctype html><title>Another site</title>")
    with serving(StaticFiles(directory=folder, html=True), lifespan="off") as client:
        yield folder, str(client.base_url)


@pytest.fixture(scope="module")
def server(tiny_path, site, tmp_path_factory):
    """Its URL, and its detector."""
    with (
        deployrt.load(tiny_path, labels=MARKUP) as boxes,
        deployrt.load(tiny_pipeline(tmp_path_factory.mktemp("ocr"))) as reader,
    ):
        models = {"boxes": boxes, "text": reader}
        app = deployrt.serving.create_app(models, api_key="sesame", cors_origins=site[1])
        with serving(app) as client:
            yield str(client.base_url), boxes


def test_a_person_tries_photos_on_the_page(tab, server, tmp_path):
    url, model = server
    photo, text, broken = tmp_path / "<b>shop.png", tmp_path / "text.png", tmp_path / "notes.jpg"
    cv2.imwrite(str(photo), blotches())
    cv2.imwrite(str(text), tiny_page())
    broken.write_text("no photo")

    def says(words):
        wait_until(lambda: words in tab.run("document.getElementById('status').innerText"), 30)

    def shows(threshold):
        found = model.predict(photo, threshold)
        best = sorted(zip(found.scores, found.class_names, strict=True), key=lambda row: -row[0])
        says(f"<b>shop.png, 80 \xd7 48: {len(found) or 'nothing'} found")
        assert tab.run(ROWS) == [[name, f"{score:.2f}"] for score, name in best]
        return len(found)

    tab.go(url)
    says("Enter this server's API key")
    tab.type("#key", "wrong")
    says("The API key is wrong")
    tab.drop(photo)  # It waits for the key.
    tab.type("#key", "sesame")
    at_first = shows(model.keywords["conf_threshold"])
    assert {name for name, _ in tab.run(ROWS)} == set(MARKUP)
    assert tab.run("picture.decode().then(() => [picture.width, picture.height])") == [80, 48]
    drawn = tab.run("picture.src")

    for _ in range(10):
        tab.press("#threshold", "ArrowRight")
    wait_until(lambda: not tab.run("running"))
    assert 0 < shows(round(model.keywords["conf_threshold"] + 0.1, 2)) < at_first
    assert tab.run("picture.src") != drawn
    tab.press("#threshold", "End")
    assert shows(1.0) == 0

    tab.drop(broken)
    says("notes.jpg: The image data is not an image")
    assert tab.run("picture.hidden")
    tab.run("model.value = 'text'; model.dispatchEvent(new Event('change'))")
    tab.drop(text)
    says("text.png, 320 \xd7 192: 3 found")
    assert [read for read, _ in tab.run(ROWS)] == ["c", "a", "b"]

    asked = {one["request"]["url"] for one in tab.seen("Network.requestWillBeSent")}
    assert all(one.startswith((url, "data:")) for one in asked), asked
    assert not tab.seen("Runtime.exceptionThrown") + tab.seen("Page.javascriptDialogOpening")
    assert {one["entry"]["source"] for one in tab.seen("Log.entryAdded")} <= {"network"}


def test_only_the_named_site_may_post_its_canvas(tab, server, site):
    script = """{
        const canvas = Object.assign(document.createElement("canvas"), {width: 31, height: 17});
        canvas.getContext("2d").fillRect(0, 0, 9, 9);
        const image = canvas.toDataURL(), form = new FormData();
        form.set("image", image);
        const post = (body, key) => fetch(%s, {method: "POST", body, headers: {"X-API-Key": key}})
            .then(async answer => (await answer.json()).width ?? answer.status, () => "blocked");
        const bodies = [image, form, JSON.stringify({image})];
        Promise.all([...bodies.map(body => post(body, "sesame")), post(image, "wrong")]);
    }"""
    script %= json.dumps(f"{server[0]}/predict")
    tab.go(site[1])
    assert tab.run(script) == [31, 31, 31, 401]
    tab.go((site[0] / "index.html").as_uri())
    assert tab.run(script) == ["blocked"] * 4


def test_annotated_video_plays(tab, site, tiny_path, tmp_path):
    clip = record(tmp_path / "clip.avi", moving(6), "mjpeg")  # No browser plays this one.
    assert (
        main(["predict", str(clip), "-m", str(tiny_path), "--output", str(tmp_path / "out")]) == 0
    )
    (copy,) = (tmp_path / "out").rglob("clip_annotated.*")
    script = """new Promise(resolve => {
        const video = document.body.appendChild(document.createElement("video"));
        video.onerror = () => resolve("refused");
        video.onended = () => resolve([
            video.videoWidth, video.videoHeight, video.duration, video.webkitDecodedFrameCount
        ]);
        Object.assign(video, {muted: true, autoplay: true, src: %r});
    })"""
    for path in (clip, copy):
        shutil.copy(path, site[0])
    tab.go(site[1])
    assert tab.run(script % copy.name) == [128, 96, pytest.approx(6 / 25, abs=0.01), 6]
    assert tab.run(script % clip.name) == "refused"
