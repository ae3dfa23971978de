import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, Self, TypeVar, final

import numpy as np
import numpy.typing as npt

from opforge._pytorch_members import PyTorchMembers
from opforge_core._members import TensorMethods
from opforge_core._tables import Definition, Signature
from opforge_ops import _TensorMembers

_Dims = tuple[int, ...]
_Tensors = tuple[Tensor, ...]
_Gradients = tuple[Tensor | None, ...]
_T = TypeVar("_T")
_P = ParamSpec("_P")
_Array = npt.NDArray[Any]
_Host = TypeVar("_Host", Tensor, _Array)

@final
class Switch(Generic[_T]):
    def __new__(cls, name: str, default: _T, /) -> Self: ...
    @property
    def variable(self) -> ContextVar[list[Any] | None]: ...
    def get(self) -> _T: ...

grad_mode: Switch[bool]
saved_hooks: Switch[tuple[Callable[[Tensor], Any], Callable[[Any], Tensor]] | None]
anomaly_mode: Switch[bool]
tape: Switch[list[Any] | None]
fma: np.ufunc  # x1 * x2 + x3, rounded once

class Tensor(TensorMethods, _TensorMembers, PyTorchMembers):
    requires_grad: bool
    grad: Tensor | None
    data: Tensor
    _readonly: bool
    def __new__(cls, data: Tensor, /) -> Self: ...
    @property
    def shape(self) -> _Dims: ...
    @property
    def strides(self) -> _Dims: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str: ...
    @property
    def grad_fn(self) -> Node | None: ...
    @property
    def _version(self) -> int: ...
    @property
    def _storage(self) -> Any: ...
    @property
    def _offset(self) -> int: ...
    @property
    def _contiguous(self) -> bool: ...
    def retain_grad(self) -> None: ...
    def _gradient_hooks(self) -> dict[object, Callable[[Tensor], Tensor | None]]: ...

@final
class Node:
    _origin: str | None
    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]: ...
    def name(self) -> str: ...
    def _unpack_saved(self) -> _Tensors: ...

@final
class Kernel:
    function: Callable[..., Any]
    inputs: int
    dtypes: tuple[np.dtype[Any], ...]
    def __new__(
        cls,
        function: Callable[..., Any],
        loop: object,
        dtypes: tuple[str, ...],
        inputs: int,
        /,
        *other_loops: object,  # in the order of _devices.loops.ENDINGS
    ) -> Kernel: ...
    def __call__(self, *inputs_then_outputs: Tensor) -> None: ...

@final
class Op:
    __name__: str
    __qualname__: str
    __signature__: inspect.Signature
    _definition: Definition
    def __new__(cls, name: str, loader: Callable[[], Definition]) -> Op: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def _bind(self, *args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], Any]:
        """A value for each parameter, of any type, and `out`."""

    def _resolve(self, values: tuple[Any, ...], /) -> tuple[Signature, tuple[Any, ...]]:
        """What a call with these values would use: its signature, and its converted settings."""

    def _apply(self, values: tuple[Any, ...], out: object = None, /) -> Any:
        """It takes `out` whatever the op's entry says, unless the op has a length."""

    def _trace_body(self, interceptor: Callable[..., Any], /, *arguments: Any) -> Any:
        """Of a composite. Each call in it becomes `interceptor(op, values, out)`."""

    def _as_property(self, tensor: Tensor, /) -> Tensor: ...

@final
class Replayed(Generic[_P, _T]):
    """A formula whose calls of ops are recorded, and then made from C for the same shapes."""

    def __init__(self, formula: Callable[_P, _T], /) -> None: ...
    def __call__(self, *arguments: _P.args, **keywords: _P.kwargs) -> _T: ...

CALLS_BEFORE_SCRIPT: int

def forget_calls() -> None:
    """For tests: every op's next call is as its first was."""

def intercepted(
    interceptor: Callable[..., Any], formula: Callable[..., Any], /, *arguments: Any
) -> Any: ...
def explain_keywords(ufunc: np.ufunc, explainer: Callable[[tuple[str, ...]], None], /) -> None: ...

@final
class Operator:
    def __new__(cls, op: Op, form: int) -> Operator: ...

@final
class TorchHost:
    """`types` are PyTorch's plain ones, the base first."""

    def __new__(
        cls,
        exchange: object,
        types: tuple[type, ...],
        dtypes: tuple[object, ...],
        obstacles: tuple[Callable[[], object], ...],
        count_threads: Callable[[], int],
        is_grad_enabled: Callable[[], bool],
        is_inference_mode: Callable[[], bool],
        note_writes: Callable[[tuple[Any, ...]], object],
        empty_strided: Callable[[_Dims, _Dims, Any], object],
        lend: Callable[[int], tuple[object, int, bool]],
        on_storage: Callable[[_Dims, _Dims, Any, Any], object],
        storage_type: type,
    ) -> Self: ...
    def call(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        """The result, or a tuple of them. None, with nothing done, unless the call is plain."""

    def run(self, function: Callable[..., _T], /, *arguments: Any) -> _T:
        """With PyTorch's number of threads, and large tensors in memory that `lend` gives."""

    def compute(self, function: Callable[..., object], /, *arguments: Any) -> tuple[Any, ...]:
        """As `run`, and gives PyTorch's tensors for the function's. They share no memory."""

    def share(self, tensor: Any, /) -> Tensor | None:
        """On the same memory, if `exchange` can describe it."""

# None of these records history, or checks it, unless it says so.
def empty(shape: _Dims, dtype: npt.DTypeLike, device: str, zeroed: bool = False, /) -> Tensor: ...
def from_array(array: _Array, device: str, /) -> Tensor: ...
def to_array(tensor: Tensor, /) -> npt.NDArray[Any]:
    """On the same memory; but of a plug-in's tensor, a read-only copy."""

def strided(tensor: Tensor, shape: _Dims, strides: _Dims, offset: int, /) -> Tensor: ...
def index(tensor: Tensor, key: tuple[object, ...], /) -> Tensor: ...
def copy_into(target: Tensor, source: Tensor, /) -> Tensor: ...
def deferred_copy(tensor: Tensor, /) -> Tensor | None:
    """One that shares its memory until either is written or exported, if it can have one."""

def contract(
    a: _Array,
    b: _Array,
    out: _Array,
    start: _Array | None,
    adds: bool,
    instruction_set: str,
    /,
) -> None:
    """`out` gets, or gains, `start` plus `a * b` summed along the axes where it has length 1."""

def concatenate(arrays: tuple[_Array, ...], /, *, axis: int | None) -> npt.NDArray[Any]: ...
def fold_rows(
    how: str,
    target: _Array,
    places: _Array,
    source: _Array,
    picks: _Array,
    weights: _Array | None = None,
    /,
) -> None:
    """Combines `target[places[i]]` with `weights[i] * source[picks[i]]` for each i.

    With "sum" it adds in double precision. With "lead", the target gets for each place and column
    the first pick whose row is the largest there, or is NaN.
    """

def check_write(op_name: str, target: Tensor, value: Tensor, /) -> None: ...
def assign(op_name: str, target: Tensor, value: object, /) -> None:
    """A write under the out= contract, with its history."""

def record(
    name: str,
    backward: Callable[[Node, _Gradients, Sequence[bool]], _Gradients],
    inputs: _Tensors,
    outputs: _Tensors,
    saved: _Tensors,
    /,
) -> Node:
    """Make `outputs` the results of a new node, whatever the grad mode."""

def run_backward(
    outputs: _Tensors, grads: _Tensors, inputs: _Tensors | None, retain_graph: bool, /
) -> Any: ...
def accumulate_grads(tensors: tuple[Tensor, ...], grads: tuple[Tensor | None, ...], /) -> None: ...
def result_type(*dtypes_and_scalars: npt.DTypeLike | complex) -> np.dtype[Any]:
    """Python scalars are weak. float64 if there is nothing."""

def casts_same_kind(source: npt.DTypeLike, target: npt.DTypeLike, /) -> bool: ...
def working_dtype(dtype: npt.DTypeLike, /) -> np.dtype[Any]: ...
def read_dtype(value: npt.DTypeLike, /) -> np.dtype[Any]:
    """As `np.dtype`, which knows a foreign dtype's name only once its package is imported."""

def is_foreign(dtype: np.dtype[Any], /) -> bool: ...
def kind_of(dtype: np.dtype[Any], /) -> str:
    """`dtype.kind`, but "f" for every real floating dtype that tensors can have."""

def relocate_capsule(capsule: object, old: int, new: int, /) -> bool:
    """Change a DLPack capsule's device type, if it is `old`."""

def recode_capsule(capsule: object, bits: int, old: int, new: int, /) -> bool:
    """Change a DLPack capsule's type code, if it has these bits and the old one."""

@final
class BlockLauncher:
    def __new__(
        cls,
        loop_and_loop_in_lanes: tuple[object, object],
        batch: _Dims,
        formats: tuple[tuple[np.dtype[Any], _Dims, bool, int], ...],  # last, a moved axis or -1
        inputs: int,
        integers: tuple[int, ...],
        reals: tuple[float, ...],
        /,
    ) -> Self: ...
    def __call__(self, inputs_then_outputs: _Tensors, /) -> bool:
        """Whether an index was out of range. An output with a smaller batch is summed."""

def free_kept_blocks() -> None: ...
def thread_limit(new: int = 0, /) -> int: ...
def instruction_sets() -> tuple[str, ...]: ...
def xla_handler(planner: Callable[[str], tuple[Any, ...]], /) -> object:
    """A capsule for jax.ffi. It forgets all earlier plans; _faces/jax/routines.py makes them."""

_UfuncLoop = tuple[tuple[np.dtype[Any], ...], Kernel | None, bool]
_LoopChooser = Callable[[np.ufunc, tuple[Any, ...]], tuple[np.dtype[Any], ...]]

def make_ufunc(
    name: str,
    doc: str,
    order: bytes,
    outputs: int,
    choose: _LoopChooser,
    loops: tuple[_UfuncLoop, ...],
    added: list[object],
    /,
) -> np.ufunc:
    """The arguments come from _faces/ufunc_loops.py. `added` will keep later loops."""

def add_ufunc_loop(ufunc: np.ufunc, loop: _UfuncLoop, /) -> None:
    """One with a foreign dtype, to a ufunc from `make_ufunc`."""

def make_callback_ufunc(
    name: str,
    doc: str,
    order: bytes,
    outputs: int,
    choose: _LoopChooser,
    signature: str | None,
    run: Callable[..., None],
    complete: Callable[..., tuple[int, ...]] | None,
    /,
) -> np.ufunc:
    """`run` takes a stretch of each input and output, as arrays that it must not keep.

    From NumPy 2.1, `complete` takes the lengths of the signature's distinct dimensions, with -1 for
    one that no operand has, and returns them all.
    """

def add_callback_loop(ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...], /) -> None:
    """To a ufunc from `make_callback_ufunc`. The dtypes are in the ufunc's order."""

# src/indexing/
def gather(x: _Host, where: Any, axis: int = ..., /) -> _Host:
    """x[where] for a key; or with an axis, the elements at those indices along it. It copies."""

def extract(x: _Host, where: Any, axis: int = ..., /) -> _Host:
    """As gather, but from last to first, leaving zeros in x. So of repeats the last is kept."""

def scatter(
    how: str, target: _Host, values: Tensor | _Array, where: Any, axis: int = ..., /
) -> _Host:
    """In place, by "set", "sum", "prod", "amax" or "amin". To combine, the target must be dense."""

def record_scatter(
    name: str, backward: Callable[..., Any], target: Tensor, values: Tensor, key: tuple[Any, ...], /
) -> bool:
    """Records a node of (values, target), and writes. False, with nothing done, for a view."""

def selected_shape(shape: _Dims, key: tuple[Any, ...], /) -> _Dims: ...
def total_count(counts: _Dims, /) -> int:
    """Their sum; -1 if one is negative or no int, or if it is too large."""

def repeated_indices(counts: _Dims, /) -> npt.NDArray[np.int64]: ...

# src/routines/
def sort(x: _Array, axis: int, descending: bool, stable: bool, /) -> _Array: ...
def argsort(x: _Array, axis: int, descending: bool, /) -> _Array: ...
def topk(x: _Array, k: int, axis: int, largest: bool, sorted: bool, /) -> tuple[_Array, _Array]: ...
def middles(x: _Array, /) -> tuple[_Array, _Array]: ...
def searchsorted(ascending: _Array, x: _Array, after_equals: bool, /) -> _Array: ...
def nonzero(mask: _Array, /) -> tuple[_Array, ...]: ...
def small_product(x1: _Array, x2: _Array, /) -> _Array | None: ...
def small_factors(task: str, x: _Array, right: _Array = ..., /) -> Any: ...

# src/images/
def window_peaks(x: _Array, axes: tuple[_Dims, ...], /) -> tuple[_Array, _Array]: ...
def window_means(x: _Array, axes: tuple[_Dims, ...], divisor: float = 0, /) -> _Array: ...
def spread_means(x: _Array, axes: tuple[_Dims, ...], divisor: float = 0, /) -> _Array: ...
def unpool(x: _Array, indices: _Array, lengths: _Dims, /) -> _Array: ...
def resample(
    x: _Array, index: _Array, weight: _Array | None, axis: int, length: int = -1, /
) -> _Array: ...
def sample_points(
    x: _Array, positions: _Array, dx: int, dy: int, dz: int, lengths: _Dims = (), /
) -> _Array: ...
