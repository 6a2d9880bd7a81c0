import json
from pathlib import Path

import pytest
from support.videos import play

from deployrt.errors import OptionError
from deployrt.jobs import predict_all

PART = {"stride": 3, "start": 0.2, "end": "0:00.72", "json_lines": "found.jsonl", "output": "out"}


def test_a_part_of_a_video_is_copied_at_its_pace_and_resumed(model):
    assert predict_all(model, "in/a.mp4", **PART).done == 5
    lines = Path("found.jsonl").read_text().splitlines(keepends=True)
    assert [json.loads(line)["frame"] for line in lines] == [5, 8, 11, 14, 17]
    times, _, length = play("out/a_annotated.mp4")
    assert times == pytest.approx([0, 0.12, 0.24, 0.36, 0.48]) and length == pytest.approx(0.52)

    Path("found.jsonl").write_text("".join(lines[:2]))
    predict_all(model, "in/a.mp4", resume=True, **PART)
    assert Path("found.jsonl").read_text() == "".join(lines)
    with pytest.raises(OptionError, match="other frames"):
        predict_all(model, "in/a.mp4", resume=True, **PART | {"stride": 2})
    with pytest.raises(OptionError, match="no source is a video"):
        predict_all(model, "in/00.png", stride=2)
