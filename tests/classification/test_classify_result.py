import numpy as np
import pytest

from deployrt.compat.inner.results import fd_result_to_json, json_to_classify
from deployrt.errors import InputError
from deployrt.results.agreement import Tolerance
from deployrt.vision import ClassifyResult


def test_equal_scores_go_by_id():
    scores = np.array([0.1, 0.3, 0.1, 0.3, 0.1, 0.1], np.float32)
    for count in (1, 2, 3, 6, 9):
        assert ClassifyResult.best_of(scores, count).label_ids == [1, 3, 0, 2, 4, 5][:count]


def test_its_forms():
    result = ClassifyResult([1, 5], [0.7500001, 0.125], names=["cat", "dog"])
    assert str(result) == "ClassifyResult(\nlabel_ids: 1, 5, \nscores: 0.750000, 0.125000, \n)"
    best = {"class": "dog", "label_id": 1, "score": 0.75}
    assert result.filter(0.5).to_dict(tidy=True) == {"counts": {"dog": 1}, "classes": [best]}
    assert result.to_dict()["classes"][0]["score"] == 0.7500001
    assert list(result.summary().lines) == ["0.75  dog", "0.12  5"]
    assert json_to_classify(fd_result_to_json(result)) == result
    empty = result.filter(classes="cat")
    assert empty and not len(empty) and empty.to_arrays()["label_ids"].dtype == np.int32
    result.scores.pop()
    with pytest.raises(InputError, match="2 label_ids, but 1 scores"):
        result.to_dict()


def test_the_list_is_drawn_on_a_copy_as_far_as_there_is_room():
    image = np.zeros((200, 300, 3), np.uint8)

    def rows_drawn(count):
        return ClassifyResult([*range(count)], [0.1] * count).plot(image).any(axis=(1, 2)).sum()

    assert rows_drawn(0) == 0 < 2 * rows_drawn(1) == rows_drawn(2) < rows_drawn(1000) == 200
    assert not image.any()


@pytest.mark.parametrize(
    ("scores", "holds", "close_calls"),
    [
        ([0.400, 0.399, 0.101, 0.1], True, 0),
        ([0.400, 0.399, 0.1, 0.101], True, 0),
        ([0.399, 0.400, 0.101, 0.1], True, 1),
        ([0.410, 0.389, 0.101, 0.1], False, 0),
        ([0.400, 0.399, 0.101, 0.9], False, 0),
    ],
)
def test_a_near_tie_is_no_disagreement(scores, holds, close_calls):
    sides = np.array(scores), np.array([0.400, 0.399, 0.101, 0.1])
    ours, reference = (ClassifyResult.best_of(side, 3) for side in sides)
    loose = tuple(ClassifyResult.best_of(side, 4) for side in sides)
    agreement = ours.compare(reference, Tolerance(0.002, 0.5), loose)
    assert (agreement.holds, agreement.close_calls) == (holds, close_calls)
