"""Choosing an elementwise op's signature from dtypes alone, for the NumPy and PyTorch faces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opforge_core._constants import ROLES
from opforge_core._devices.support import accepted_names
from opforge_core._dtypes import is_held, result_type
from opforge_core._tables import Definition, Parameter, Signature

DType = np.dtype[Any]
# An array's dtype, or the type of a Python scalar, which is weak.
Given = DType | type


class Promotion:
    def __init__(self, name: str, definition: Definition) -> None:
        self._name = name
        self._definition = definition
        self.signatures = definition.signatures
        self.operands = tuple(sorted(definition.parameters, key=is_scalar))

    def signature(self, given: Sequence[Given]) -> Signature:
        promoted = self.promote(given)
        signature = self._for_inputs(promoted)
        if signature is None:
            raise self.refusal(promoted)
        return signature

    def promote(self, given: Sequence[Given]) -> DType:
        """The common dtype of the operands, once each is seen to suit its role."""
        for parameter, one in zip(self.operands, given, strict=True):
            role, dtype = ROLES[parameter.role], np.dtype(one)
            if not is_held(dtype):
                raise self.refusal(dtype)
            if role == "mask" and dtype.kind != "b":
                raise self._wrong_argument(parameter, "bool", dtype)
            if role == "int" and dtype.kind not in "iu":
                raise self._wrong_argument(parameter, "of an integer dtype", dtype)
            if role == "real" and dtype.kind == "c":
                raise self._wrong_argument(parameter, "real", dtype)
        values = [one() if isinstance(one, type) else one for one in self._promoted(given)]
        return result_type(*values)

    def orders_integers(self, given: Sequence[Given]) -> bool:
        """Whether the op only compares these operands, so that it must not round them."""
        return self._definition.compares_order and all(
            np.dtype(one).kind in "biu" for one in self._promoted(given)
        )

    def refusal(self, dtype: object) -> TypeError:
        supported = ", ".join(accepted_names(self._definition))
        return TypeError(f"{self._name}: dtype {dtype} is not supported; it supports {supported}")

    def _promoted(self, given: Sequence[Given]) -> list[Given]:
        pairs = zip(self.operands, given, strict=True)
        return [one for parameter, one in pairs if ROLES[parameter.role] in ("shared", "real")]

    def _for_inputs(self, promoted: DType) -> Signature | None:
        return self.signatures.find(self._definition.promotion.get(promoted, promoted).name)

    def _wrong_argument(self, parameter: Parameter, expected: str, dtype: DType) -> TypeError:
        return TypeError(
            f"{self._name}: argument {parameter.name!r} must be {expected}, not {dtype}"
        )


def is_scalar(parameter: Parameter) -> bool:
    return ROLES[parameter.role] == "scalar"
