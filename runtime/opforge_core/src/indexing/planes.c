/* Running a loop over a selection, two axes at a time. */
#include "indexing/selection.h"

enum { UNLOCKED_ELEMENTS = 1 << 14 };

Py_ssize_t simplify_axes(Selection *selection)
{
    Axis *axes = selection->axes;
    int ndim = selection->ndim, kept = 0;
    for (int i = 0; i < ndim / 2; i++) {
        Axis swapped = axes[i];
        axes[i] = axes[ndim - 1 - i];
        axes[ndim - 1 - i] = swapped;
    }
    for (int i = 0; i < ndim; i++)
        if (!axes[i].length)
            return 0;
    Py_ssize_t size = 1;
    for (int i = 0; i < ndim; i++) {
        bool continues = kept > 0;
        for (int stream = 0; continues && stream < STREAMS; stream++)
            continues = axes[i].strides[stream] == axes[kept - 1].strides[stream] * axes[kept - 1].length;
        size *= axes[i].length;
        if (continues)
            axes[kept - 1].length *= axes[i].length;
        else if (axes[i].length > 1)
            axes[kept++] = axes[i];
    }
    while (kept < 2)
        axes[kept++] = (Axis){.length = 1};
    selection->ndim = kept;
    return size;
}

bool run_planes(PlaneLoop *loop, Origin origin, const Axis *axes, int ndim, int64_t *refused)
{
    if (ndim == 2)
        return loop(&origin, axes, refused);
    const Axis *last = &axes[ndim - 1];
    for (Py_ssize_t i = 0; i < last->length; i++) {
        if (!(ndim == 3 ? loop(&origin, axes, refused) : run_planes(loop, origin, axes, ndim - 1, refused)))
            return false;
        for (int stream = 0; stream < STREAMS; stream++)
            origin.data[stream] += last->strides[stream];
    }
    return true;
}

PyThreadState *unlock_for(Py_ssize_t size) { return size < UNLOCKED_ELEMENTS ? NULL : PyEval_SaveThread(); }

int finish_loops(const Selection *selection, PyThreadState *thread, bool finished)
{
    if (thread)
        PyEval_RestoreThread(thread);
    return finished ? 0
                    : discard(PyErr_Format(PyExc_IndexError,
                                           "index %lld is out of bounds for axis %d of length %zd",
                                           (long long)selection->refused, selection->indexed_axis,
                                           selection->origin.length));
}
