"""A pytest item runs several checks, and no failure among them is lost."""

import pytest

from opforge_ops.tests.test_log1p import OP
from opforge_testing import checks_for, checks_of
from opforge_testing.findings import Mismatch
from opforge_testing.groups import Group


def failing(subject):
    def check():
        raise Mismatch(subject, f"wrong {subject}")

    return check


def test_each_check_is_in_the_group_of_its_kind_and_device():
    groups = {p.id: p.values[0].checks for p in checks_for(OP)}
    assert sorted(name for checks in groups.values() for name in checks) == sorted(checks_of(OP))
    assert {"layouts-float32-cpu", "layouts-int8-cpu"} <= groups["layouts-cpu"].keys()


def test_a_fault_is_raised_once_with_the_checks_that_met_it():
    with pytest.raises(Mismatch, match="wrong result") as caught:
        Group({"a": failing("result"), "b": lambda: None, "c": failing("result")})()
    assert caught.value.__notes__ == ["failed: a", "failed: c"]


def test_different_faults_are_all_raised():
    with pytest.raises(ExceptionGroup) as caught:
        Group({"a": failing("result"), "b": failing("gradient")})()
    assert [error.subject for error in caught.value.exceptions] == ["result", "gradient"]
