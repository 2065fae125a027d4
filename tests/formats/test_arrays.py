"""Reading a user's own inputs."""

import numpy as np
import pytest

from convlab.formats.arrays import load_inputs
from convlab.support.errors import FormatError, LimitError

X, Y = np.arange(6, dtype=">f4").reshape(2, 3), np.ones(2, "int8")


def test_one_array_goes_to_the_one_input(tmp_path):
    np.save(tmp_path / "a b.npy", np.asfortranarray(X))
    np.savez(tmp_path / "named.npz", image=X)
    for path in ((tmp_path / "a b.npy").rename(tmp_path / "A B.NPY"), tmp_path / "named.npz"):
        found = load_inputs(path, ["x"])["x"]
        assert found.dtype == "float32" and np.array_equal(found, X)


def test_several_arrays_go_by_name_or_in_order(tmp_path):
    np.savez_compressed(tmp_path / "named.npz", **{"scope/y:0": Y, "x": X})
    np.savez(tmp_path / "ordered.npz", X, Y)
    for name in ("named.npz", "ordered.npz"):
        found = load_inputs(tmp_path / name, ["x", "scope/y:0"])
        assert np.array_equal(found["x"], X) and np.array_equal(found["scope/y:0"], Y)
    with pytest.raises(FormatError, match="an array for each of the inputs"):
        load_inputs(tmp_path / "ordered.npz", ["x"])


def test_objects_are_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(FormatError, match="expected numbers, found object"):
        load_inputs(tmp_path / "objects.npy", ["x"])


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
@pytest.mark.parametrize("kept", [0, 5, 40, -4])
def test_a_truncated_file(tmp_path, save, kept):
    path = tmp_path / "data"
    with path.open("wb") as file:
        save(file, X)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(FormatError, match="data"):
        load_inputs(path, ["x"])


def test_a_missing_file_and_an_absurd_shape(tmp_path):
    with pytest.raises(FormatError, match="No such file"):
        load_inputs(tmp_path / "x.npy", ["x"])
    with (tmp_path / "x.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(LimitError):
        load_inputs(tmp_path / "x.npy", ["x"])
