"""The matrix product."""

from opforge.backends import View
from opforge_opencl.programs import DType, element, entry, stored_type

_BLOCK = 128


def _source(dtype: DType) -> str:
    """One work item for each element of the result. Adding in blocks keeps long sums accurate."""
    kind, zero = stored_type(dtype), "{0, 0}" if dtype.kind == "c" else "0"
    product, addition = "block = fma(a, b, block);", "total += block;"
    if dtype.kind == "c":
        product = """
            block.re = fma(a.re, b.re, fma(-a.im, b.im, block.re));
            block.im = fma(a.re, b.im, fma(a.im, b.re, block.im));"""
        addition = "total.re += block.re; total.im += block.im;"
    fma = f"#define fma of_fma_f{8 * dtype.itemsize // (2 if dtype.kind == 'c' else 1)}"
    body = f"""
        {kind} total = {zero};
        for (long start = 0; start < extras[0]; start += {_BLOCK}) {{
            {kind} block = {zero};
            for (long k = start; k < extras[0] && k < start + {_BLOCK}; k++) {{
                const {kind} a = {element(0, dtype, "k * extras[1]")};
                const {kind} b = {element(1, dtype, "k * extras[2]")};
                {product}
            }}
            {addition}
        }}
        {element(2, dtype)} = total;"""
    return f"{fma}\n{entry('matmul', body, 3)}"


def matmul(x1: View, x2: View, *, out: tuple[View]) -> None:
    (result,) = out
    rows, columns = x1.strides[-2:-1], x2.strides[-1:] if x2.shape[1:] else ()
    batch = result.shape[: len(result.shape) - len(rows) - len(columns)]

    def spread(x: View, own: tuple[int, ...]) -> View:
        """Over the result's shape, at the start of the axis that is summed."""
        steps = [
            stride if n != 1 else 0 for n, stride in zip(x.shape[:-2], x.strides, strict=False)
        ]
        return x._replace(
            shape=result.shape, strides=(*[0] * (len(batch) - len(steps)), *steps, *own)
        )

    views = spread(x1, rows + (0,) * len(columns)), spread(x2, (0,) * len(rows) + columns), result
    extras = x1.shape[-1], x1.strides[-1], x2.strides[-1 - len(columns)]
    result.buffer.backend.program(result.dtype, _source).run("matmul", views, extras)
