"""Fields from xarray, NetCDF and .npz against a formula, and written in the same format."""

import h5netcdf
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

from mfop.data.grids import from_xarray, to_xarray
from mfop.data.io.cases import read_cases

A, T, X, Y = np.arange(1.0, 6), np.array([0, 0.5]), np.linspace(0, 1, 3), np.linspace(0, 2, 3)
EXACT = A[:, None, None, None] + 10 * T[:, None, None] + 100 * X[:, None] + 1000 * Y
DIMS = ["run", "time", "x", "y"]
DATA = xarray.Dataset({"u": (DIMS, EXACT), "a": ("run", A)}, {"time": T, "x": X, "y": Y})
CASES = pd.DataFrame({"a": A, "outside_training_range": ["", "", "", "", "a"]})


@given(st.permutations(DIMS), st.sets(st.sampled_from(DIMS[1:])))
def test_axes_in_any_order_and_direction_give_the_same_fields_and_round_trip(order, reverse):
    data = DATA.transpose(*order).isel({dim: slice(None, None, -1) for dim in reverse})
    data["v"] = xarray.concat([data.u, -data.u], "component")
    fields = from_xarray(data, ["a"], ["u", "v"])
    assert list(fields.axes) == ["t", "x", "y"]
    np.testing.assert_array_equal(fields.values, np.stack([EXACT, EXACT, -EXACT], -1))
    xarray.testing.assert_equal(to_xarray(data, ["a"], ["u", "v"], fields.values), data[["u", "v"]])


def test_a_data_array_has_its_inputs_as_coordinates():
    np.testing.assert_array_equal(from_xarray(DATA.set_coords("a").u, ["a"]).values, EXACT)


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_netcdf_round_trips_with_its_flags(engine, tmp_path):
    data = DATA.transpose("y", "run", "x", "time").sortby("y", ascending=False)
    data.time.attrs["units"] = "seconds since 2020-01-01"
    data.to_netcdf(tmp_path / "f.nc", engine=engine)
    cases = read_cases(tmp_path / "f.nc", ["a"], ["u"])
    np.testing.assert_array_equal(cases.fields.values, EXACT)
    cases.write(tmp_path, CASES[3:], EXACT[3:])
    written = xarray.load_dataset(tmp_path / "predictions.nc", decode_times=False)
    xarray.testing.assert_equal(written[["u", "a"]], data.isel(run=[3, 4]))
    assert written.outside_training_range.values.tolist() == ["", "a"]


def test_npz_axes_of_equal_length_are_never_guessed(tmp_path):
    stored = EXACT.transpose(3, 1, 2, 0)[::-1]
    np.savez(tmp_path / "f.npz", a=A, u=stored, t=T, x=X, y=Y[::-1])
    for dims in [], ["case", "t", "y", "x"]:
        with pytest.raises(ValueError, match="-p dims"):
            read_cases(tmp_path / "f.npz", ["a"], ["u"], dims=dims)
    cases = read_cases(tmp_path / "f.npz", ["a"], ["u"], dims=["y", "t", "x", "case"])
    np.testing.assert_array_equal(cases.fields.values, EXACT)
    cases.write(tmp_path, CASES, EXACT)
    np.testing.assert_array_equal(np.load(tmp_path / "predictions.npz")["u"], stored)


def test_npz_holds_a_matrix_of_inputs_a_mesh_and_channels(tmp_path):
    inputs, points, values = (
        np.random.default_rng(0).random(shape) for shape in [(5, 2), (7, 2), (5, 7, 3)]
    )
    np.savez(tmp_path / "f.npz", inputs=inputs, points=points, values=values)
    cases = read_cases(tmp_path / "f.npz", ["inputs"], ["values"])
    assert cases.columns == ["inputs[0]", "inputs[1]"]
    np.testing.assert_array_equal(cases.fields.points, points)
    cases.write(tmp_path, CASES, cases.fields.values)
    np.testing.assert_array_equal(np.load(tmp_path / "predictions.npz")["values"], values)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(u=DATA.u.where(DATA.x < 1, np.inf)), "'u' over .* missing or infinite"),
        (DATA.drop_vars("x"), "give 'x' numbers as coordinates"),
        (DATA.assign(a=("other", A)), "one dimension of cases"),
        (DATA.rename(u="U"), "Unknown variable 'u'"),
        (DATA.assign_coords(x=[0, 1, 1]), "give 'x' numbers as coordinates"),
    ],
)
def test_an_invalid_dataset_is_refused(data, message, tmp_path):
    data.to_netcdf(tmp_path / "f.nc")
    with pytest.raises(ValueError, match=message):
        read_cases(tmp_path / "f.nc", ["a"], ["u"])


@pytest.mark.parametrize("name", ["f.nc", "f.npz", "f.vtu"])
def test_a_damaged_file_is_named(name, tmp_path):
    (tmp_path / name).write_text("not this format")
    (tmp_path / "f.csv").write_text("file,a\nf.vtu,1\n")
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        read_cases(tmp_path / name.replace("vtu", "csv"), ["a"], ["u"])


def test_a_netcdf_file_too_large_for_memory_is_refused_unread(tmp_path):
    with h5netcdf.File(tmp_path / "f.nc", "w") as file:
        file.dimensions = {"run": 10**6, "x": 10**7}
        file.create_variable("u", ("run", "x"), float, chunks=(10, 10))
    with pytest.raises(ValueError, match="needs about 320,000.00 GB of memory"):
        read_cases(tmp_path / "f.nc", ["a"], ["u"])


@pytest.fixture(params=["NETCDF4", "NETCDF3_CLASSIC"])
def netcdf_file(request, tmp_path):
    """An open file with five cases and four nodes. It is read with the `files` extra's engines."""
    file = netCDF4.Dataset(tmp_path / "f.nc", "w", format=request.param)
    file.createDimension("run", 5)
    file.createDimension("node", 4)
    file.createVariable("a", "f8", "run")[:] = A
    with xarray.set_options(netcdf_engine_order=["h5netcdf", "scipy"]):
        yield file


def close_and_read(file):
    path = file.filepath()
    file.close()
    return read_cases(path, ["a"], ["u"])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "i4"])
@pytest.mark.parametrize("fill_value", [None, -999])
def test_fill_values_are_masked(dtype, fill_value, netcdf_file, tmp_path):
    netcdf_file.createVariable("node", "f8", "node")[:] = [0, 0.1, 0.2, 0.3]
    variable = netcdf_file.createVariable("u", dtype, ("run", "node"), fill_value=fill_value)
    variable.scale_factor = 0.5
    variable[:, :3] = 1
    cases = close_and_read(netcdf_file)
    assert cases.fields.values.tolist() == [[1, 1, 1, None]] * 5
    cases.write(tmp_path, CASES, cases.fields.values)
    np.testing.assert_array_equal(
        xarray.load_dataset(tmp_path / "predictions.nc").u[0, 2:], [1, np.nan]
    )


def test_an_unwritten_case_is_refused(netcdf_file):
    netcdf_file.createVariable("node", "f8", "node")[:] = [0, 0.1, 0.2, 0.3]
    netcdf_file.createVariable("u", "f8", ("run", "node"))[:3] = 1
    with pytest.raises(ValueError, match="case 3 of values is masked or missing everywhere"):
        close_and_read(netcdf_file)


@pytest.mark.parametrize("names", [["node"], ["x", "y"]])
def test_unwritten_coordinates_are_refused(names, netcdf_file):
    for name in names:
        netcdf_file.createVariable(name, "f4", "node")[:3] = [0, 0.5, 1]
    netcdf_file.createVariable("u", "f8", ("run", "node"))[:] = 1
    with pytest.raises(ValueError, match=f"'{names[0]}' .* missing"):
        close_and_read(netcdf_file)


def test_unused_variables_may_be_unwritten(netcdf_file):
    netcdf_file.createVariable("node", "f8", "node")[:] = [0, 0.1, 0.2, 0.3]
    netcdf_file.createVariable("residual", "f8", "run")
    netcdf_file.createVariable("u", "f8", ("run", "node"))[:] = 1
    assert close_and_read(netcdf_file).fields.values.shape == (5, 4)


@pytest.mark.parametrize("has_node_numbers", [False, True])
@pytest.mark.parametrize("convention", ["names", "CF", "UGRID"])
def test_nodes_are_at_their_coordinate_variables(
    convention, has_node_numbers, netcdf_file, tmp_path
):
    points = np.array([[0.5, 3], [0.1, 2], [0.5, 1], [0.9, 7]])
    values = A[:, None] * points.sum(axis=1)
    names = ["x", "y"] if convention == "names" else ["easting", "northing"]
    netcdf_file.createVariable(names[1], "f8", "node")[:] = points[:, 1]
    netcdf_file.createVariable(names[0], "f8", "node")[:] = points[:, 0]
    netcdf_file.createVariable("area", "f8", "node")[:] = 1
    netcdf_file.createVariable("u", "f8", ("node", "run"))[:] = values.T
    if has_node_numbers:
        netcdf_file.createVariable("node", "i4", "node")[:] = [40, 10, 20, 30]
    if convention == "CF":
        netcdf_file["u"].coordinates = " ".join(names)
    if convention == "UGRID":
        netcdf_file.createVariable("mesh", "i4").node_coordinates = " ".join(names)
    cases = close_and_read(netcdf_file)
    assert cases.fields.axes == {}
    np.testing.assert_array_equal(cases.fields.points, points)
    np.testing.assert_array_equal(cases.fields.values, values)
    cases.write(tmp_path, CASES[3:], values[3:])
    with netCDF4.Dataset(tmp_path / "predictions.nc") as written:
        np.testing.assert_array_equal(written["u"][:], values[3:].T)
        np.testing.assert_array_equal(written[names[1]][:], points[:, 1])


def test_a_numbered_dimension_with_one_coordinate_variable_is_that_axis():
    data = DATA.rename(x="i").assign_coords(i=[1, 2, 3], x=("i", X[[2, 0, 1]]))
    fields = from_xarray(data, ["a"], ["u"])
    np.testing.assert_array_equal(fields.axes["x"], X)
    np.testing.assert_array_equal(fields.values, EXACT[:, :, [1, 2, 0]])
    xarray.testing.assert_equal(to_xarray(data, ["a"], ["u"], fields.values), data[["u"]])


def test_auxiliary_coordinates_do_not_replace_an_axis():
    data = DATA.assign_coords(width=("y", [0.1, 0.2, 0.3]), area=("y", [0.5, 0.6, 0.7]))
    np.testing.assert_array_equal(from_xarray(data, ["a"], ["u"]).axes["y"], Y)


def test_node_numbers_are_not_taken_for_undeclared_positions(netcdf_file):
    netcdf_file.createVariable("node", "i4", "node")[:] = [1, 2, 3, 4]
    for name in ("lon", "lat"):
        netcdf_file.createVariable(name, "f8", "node")[:] = [0.3, 0.1, 0.7, 0.2]
    netcdf_file.createVariable("u", "f8", ("run", "node"))[:] = 1
    with pytest.raises(ValueError, match="only numbers .*'lon', 'lat'"):
        close_and_read(netcdf_file)


def test_predictions_are_not_masked_by_the_range_of_packed_values(netcdf_file, tmp_path):
    netcdf_file.createVariable("node", "f8", "node")[:] = [0, 0.1, 0.2, 0.3]
    packed = netcdf_file.createVariable("u", "i2", ("run", "node"))
    packed.setncatts({"add_offset": 1e5, "valid_range": np.int16([-100, 100])})
    packed[:] = 1e5 + 3
    cases = close_and_read(netcdf_file)
    cases.write(tmp_path, CASES[3:], cases.fields.values[3:])
    with netCDF4.Dataset(tmp_path / "predictions.nc") as written:
        assert written["u"][:].tolist() == [[1e5 + 3] * 4] * 2
