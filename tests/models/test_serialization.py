import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import mfop
from mfop import Fields
from mfop.models import serialization


@pytest.fixture(scope="module")
def model():
    fields = Fields([[1.0], [2.0]], np.eye(2), axes={"x": [0, 1]})
    return mfop.fit_operator(fields, method="product", steps=1)


@dataclass
class Node:
    type_tag = "Node"
    left: object
    right: object


def copy_through_json(value, types=(Node,)):
    encoder = serialization.Encoder()
    text = json.dumps(encoder.encode(value))
    return serialization.Decoder(encoder.arrays, types).decode(json.loads(text))


# The keys include the words that the encoding itself uses.
KEYS = st.sampled_from(["tuple", "dict", "key", "reference", "type", "é"])
TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda children: (
        st.lists(children)
        | st.tuples(children, children)
        | st.dictionaries(KEYS, children)
        | st.builds(Node, children, children)
    ),
    max_leaves=10,
)


@given(TREES)
def test_any_tree_survives_the_round_trip(tree):
    assert repr(copy_through_json(tree)) == repr(tree)


def test_shared_objects_stay_shared_and_arrays_keep_their_layout():
    shared = Node(np.arange(6, dtype=np.float32).reshape(2, 3).T, torch.tensor(2.5))
    restored = copy_through_json(Node(shared, [shared]))
    assert restored.left is restored.right[0]
    np.testing.assert_array_equal(restored.left.left, shared.left, strict=True)
    assert torch.equal(restored.left.right, shared.right)


def test_types_that_are_not_listed_are_refused():
    with pytest.raises(ValueError, match="unknown type 'Node'"):
        copy_through_json(Node(1, 2), types=())
    with pytest.raises(ValueError, match="cannot save a function"):
        copy_through_json(Node(1, copy_through_json))


def test_damaged_foreign_and_newer_files_are_refused(model, tmp_path, monkeypatch):
    path = tmp_path / "model"
    model.save(path)
    content = path.read_bytes()
    for damaged in (
        b"",
        content[:-9],
        content[:-1] + bytes([content[-1] ^ 1]),
        content.replace(b"product", b"prodUct"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            mfop.load(path)
    save_file({"weight": np.ones(2)}, path)
    with pytest.raises(ValueError, match="not an mfop model"):
        mfop.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "FORMAT_VERSION", 3)
        model.save(path)
    with pytest.raises(ValueError, match="upgrade mfop"):
        mfop.load(path)
