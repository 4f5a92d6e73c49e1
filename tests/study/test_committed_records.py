"""The records in book/results agree with the papers' tables."""

import json

import pytest

from mfop import study
from mfop.study.defaults import get_defaulted_fields, read_defaults_text, serialize_default
from mfop.study.records import FORMAT_VERSION, read_unmigrated_record
from mfop.study.results import get_results_directory
from mfop.study.settings import collect_dataclass_types


@pytest.fixture(scope="module")
def dataclass_types(paper_rows):
    return {cls for row in paper_rows for cls in collect_dataclass_types(row.experiment)}


def test_every_record_is_consistent_and_listed_by_a_table(paper_rows):
    findings = list(study.verify(paper_rows, sample=0, retrain=0))
    assert {finding.path.name: finding.fault for finding in findings if finding.fault} == {}
    assert len(findings) >= 1661
    formats = {read_unmigrated_record(finding.path).format for finding in findings}
    assert formats == {FORMAT_VERSION}


def test_every_dataclass_declares_a_unique_type_tag(dataclass_types):
    assert [cls for cls in dataclass_types if "type_tag" not in vars(cls)] == []
    type_tags = [cls.type_tag for cls in dataclass_types]
    assert sorted(type_tags) == sorted(set(type_tags))


def test_every_default_is_pinned(dataclass_types):
    table = json.loads(read_defaults_text(get_results_directory()))
    missing = {}
    for cls in dataclass_types:
        for field in get_defaulted_fields(cls):
            if field.name not in table.get(cls.type_tag, {}):
                missing.setdefault(cls.type_tag, {})[field.name] = serialize_default(field)
    assert not missing, (
        f"Add {json.dumps(missing)} to book/results/defaults.json. Never edit an existing value "
        "there: it is the value with which older records ran."
    )
