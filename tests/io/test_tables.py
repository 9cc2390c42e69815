import csv

import numpy as np
import pytest

from napari_spi.errors import SpiError
from napari_spi.io.tables import write_csv


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1+1", "\t=1+1", "\r=1"])
def test_formulas_stay_text_in_header_and_rows(tmp_path, text):
    write_csv(tmp_path / "t.csv", [text], [[text]])
    assert read(tmp_path / "t.csv") == [[f"'{text}"], [f"'{text}"]]


def test_numbers_stay_numbers_and_text_is_kept(tmp_path):
    row = [-1.5, np.float32(0.1), np.int64(-3), 1 / 3, None, np.nan, 'é µ, "a"\nb']
    write_csv(tmp_path / "new" / "t.csv", range(7), [row])
    assert read(tmp_path / "new" / "t.csv")[1] == [-1.5, 0.1, -3, 1 / 3, "", "", 'é µ, "a"\nb']


def test_a_failure_leaves_the_old_file(tmp_path):
    def rows():
        yield [2]
        raise OSError(28, "No space left on device")

    write_csv(tmp_path / "t.csv", ["a"], [[1]])
    with pytest.raises(SpiError, match=r"Cannot save t\.csv: No space"):
        write_csv(tmp_path / "t.csv", ["a"], rows())
    assert read(tmp_path / "t.csv") == [["a"], [1]]
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
