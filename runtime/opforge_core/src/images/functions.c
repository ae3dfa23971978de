#include "images/images.h"

PyMethodDef images_functions[] = {
    {"window_peaks", py_window_peaks, METH_VARARGS, "window_peaks(x, axes) -> values, indices"},
    {"window_means", py_window_means, METH_VARARGS, "window_means(x, axes, divisor=0)"},
    {"spread_means", py_spread_means, METH_VARARGS, "spread_means(x, axes, divisor=0), its adjoint"},
    {"unpool", py_unpool, METH_VARARGS, "unpool(x, indices, lengths)"},
    {"resample", py_resample, METH_VARARGS, "resample(x, index, weight, axis); with a length, its adjoint"},
    {"sample_points", py_sample_points, METH_VARARGS,
     "sample_points(x, positions, dx, dy, dz); with lengths, its adjoint"},
    {0},
};
