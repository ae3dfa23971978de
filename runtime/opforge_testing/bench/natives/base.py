"""What an entry's formula needs of a framework, beyond the native form of each built-in op."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opforge_testing.description import DType, Op

Native = Callable[..., Any]
State = list[Any]


class Natives(ABC):
    title: str
    written: Mapping[str, Native]  # where no function of the framework has the op's name and form
    has_loops = False  # whether it has `repeat` and `scan`

    def find(self, op: Op) -> Native | None:
        """It takes the op's parameters by position, but for `device` and `copy`."""
        if op.name in self.written:
            return self.written[op.name]
        if op.key:  # the framework's function of that name draws other numbers
            return None
        namespace = op.function().__module__.partition(".")[2]
        if not (function := self.named(namespace, op.name)):
            return None
        parameters = [p for p in op.declared if p.type not in ("device", "copy")]

        def native(*values: Any) -> Any:
            positional, keywords = list[Any](), dict[str, Any]()
            for parameter, value in zip(parameters, values, strict=True):
                if parameter.name in op.defaults or parameter.form == "optional":
                    keywords |= {} if value is None else {parameter.name: value}
                else:
                    positional += value if parameter.form == "variadic" else [value]
            return self.call(function, positional, keywords)

        return native

    @abstractmethod
    def named(self, namespace: str, name: str) -> Native | None: ...

    def call(self, function: Native, positional: list[Any], keywords: dict[str, Any]) -> Any:
        return function(*positional, **keywords)

    def takes_numbers(self, op: Op) -> bool:
        """Whether an operand may be a Python number."""
        return op.kind == "elementwise"

    @abstractmethod
    def is_array(self, value: Any) -> bool: ...

    @abstractmethod
    def dtype_of(self, array: Any) -> DType: ...

    @abstractmethod
    def own_dtype(self, dtype: DType) -> Any: ...

    @abstractmethod
    def as_array(self, value: Any, dtype: DType) -> Any: ...

    @abstractmethod
    def subscript(self, array: Any, key: Any, clamps: bool) -> Any:
        """With `clamps`, an index may be out of range, in a branch that isn't taken."""

    @abstractmethod
    def mapped(self, function: Native, axes: Sequence[int | None]) -> Native:
        """The function on each item of a batch, as by `vmap`."""

    @abstractmethod
    def is_any(self, condition: Any) -> bool:
        """In any element, of any item of the batches that are being mapped."""

    @abstractmethod
    def slope(self, function: Native, x: Any) -> Any:
        """The derivative of an elementwise function."""

    def repeat(
        self, step: Callable[[Any, State], State], state: State, steps: range, may_stop: bool
    ) -> State:
        """With `may_stop` it ends once the state's first part is all false, and has no gradient."""
        raise NotImplementedError

    def scan(self, combine: Callable[[State, State], State], elements: State) -> State:
        """The states along the last axis."""
        raise NotImplementedError
