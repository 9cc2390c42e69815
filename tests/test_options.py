import pytest

from napari_spi.errors import SpiError
from napari_spi.options import describe, parse_assignments, parse_values
from napari_spi.workflows.compare.scenes import SceneSettings

OPTIONS = {option.name: option for option in describe(SceneSettings)}


@pytest.mark.parametrize(
    "text",
    ["0.05,0.1", "0.05, 0.1,", " 0.05  0.1", "0,05; 0,1", "0,05 0,1", "0,05, 0,1", "5e-2;.1"],
)
def test_lists_as_people_type_them(text):
    assert parse_values(OPTIONS["rate"], text) == [0.05, 0.1]


def test_words_stand_for_choices_and_for_unset():
    assert parse_values(OPTIONS["snr_db"], "None,10,20") == [None, 10, 20]
    assert parse_values(OPTIONS["snr_db"], "7,5; 20") == [7.5, 20]
    assert parse_values(OPTIONS["bayer"], "grey 4") == [None, 4]
    assert parse_assignments(["snr-db = 7,5", "order=Haar"], OPTIONS.values()) == {
        "snr_db": 7.5,
        "order": "haar",
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rate", "0,05,0,1", "semicolons"),
        ("snr_db", "10,20, 30", "semicolons"),
        ("snr_db", "1,500; 2", "1,500 is ambiguous"),
        ("rate", "5 10", "from 0 to 1"),
        ("rate", " , ", "at least one"),
        ("rate", "nan", "a number"),
        ("size", "6.5", "whole number"),
        ("order", "spiral", "must be one of"),
    ],
)
def test_bad_lists_name_the_cause(name, text, message):
    with pytest.raises(SpiError, match=message):
        parse_values(OPTIONS[name], text)
