/* From a key, or from indices along an axis, to a selection. */
#include "indexing/selection.h"
#include "tensor/blocks.h"

#define REFUSE(...) discard(PyErr_Format(PyExc_IndexError, __VA_ARGS__))

int read_strided(PyObject *object, Strided *array)
{
    if (PyArray_Check(object)) {
        PyArrayObject *given = (PyArrayObject *)object;
        DType dtype = PyArray_ISNOTSWAPPED(given) ? dtype_from_descr(PyArray_DESCR(given)) : DT_NONE;
        *array = (Strided){PyArray_BYTES(given), dtype, PyArray_NDIM(given), PyArray_DIMS(given),
                           PyArray_STRIDES(given), object};
        if (dtype != DT_NONE)
            return 0;
    } else if (is_tensor(object) && device_of((Tensor *)object) < DEVICE_META) {
        Tensor *given = (Tensor *)object;
        Storage *storage = given->storage; /* a deferred copy reads its owner's memory */
        *array = (Strided){data_of(given), given->dtype, given->ndim, given->shape, given->strides,
                           storage->place ? storage->owner : (PyObject *)storage};
        return 0;
    }
    PyErr_SetString(PyExc_TypeError, "expected an array or a tensor in host memory");
    return -1;
}

/* Of one element, until axes and indices are added. */
static void start_selection(Selection *selection, const Strided *table)
{
    static int64_t zero;
    selection->origin = (Origin){{table->data, (char *)&zero, NULL}, 1, 0, dtype_itemsize[table->dtype]};
    selection->dtype = table->dtype;
    selection->ndim = 0;
    selection->indexed_axis = -1;
    selection->owners[TABLE] = Py_XNewRef(table->owner);
    selection->owners[INDEX] = selection->owners[VALUES] = NULL;
    selection->offsets = NULL;
}

void selection_free(Selection *selection)
{
    if (selection->offsets)
        block_release(selection->offsets, selection->offset_bytes);
    release_all(selection->owners, STREAMS);
}

static Py_ssize_t stride_within(const Strided *array, int ndim, int axis)
{
    axis -= ndim - array->ndim;
    return axis < 0 || array->shape[axis] == 1 ? 0 : array->strides[axis];
}

int attach_values(Selection *selection, const Strided *values, bool may_exceed)
{
    int added = selection->ndim - values->ndim;
    bool fits = added >= 0;
    for (int axis = 0; fits && axis < selection->ndim; axis++) {
        Py_ssize_t own = axis < added ? 1 : values->shape[axis - added], length = selection->axes[axis].length;
        fits = own == 1 || own == length || (may_exceed && own > length);
        selection->axes[axis].strides[VALUES] = stride_within(values, selection->ndim, axis);
    }
    selection->origin.data[VALUES] = values->data;
    selection->owners[VALUES] = Py_XNewRef(values->owner);
    return fits ? 0 : discard(PyErr_Format(PyExc_ValueError, "the values do not fit the indices' shape"));
}

int select_along(Selection *selection, const Strided *table, const Strided *indices, int axis,
                 bool covers_table)
{
    start_selection(selection, table);
    int ndim = table->ndim;
    bool fits = indices->dtype == DT_I64 && indices->ndim == ndim && 0 <= axis && axis < ndim;
    for (int each = 0; fits && each < ndim; each++) {
        Py_ssize_t whole = each == axis ? 1 : table->shape[each], own = indices->shape[each];
        Py_ssize_t length = covers_table && own == 1 ? whole : own;
        fits = whole == 1 || length <= whole;
        selection->axes[each] = (Axis){
            length, {each == axis ? 0 : stride_within(table, ndim, each), stride_within(indices, ndim, each)}};
    }
    if (!fits)
        return discard(PyErr_Format(PyExc_ValueError, "the indices must be int64, and fit the tensor"));
    selection->ndim = ndim;
    selection->indexed_axis = axis;
    selection->origin.data[INDEX] = indices->data;
    selection->origin.length = table->shape[axis];
    selection->origin.step = table->strides[axis];
    selection->owners[INDEX] = Py_NewRef(indices->owner);
    return 0;
}

/* ---- Keys */

/* An array of a key. A mask has been turned into offsets, which it owns. */
typedef struct {
    Strided indices;
    Py_ssize_t length, step;
    int axis;
    Py_ssize_t count; /* of a mask's offsets */
    size_t owned_bytes;
} KeyArray;

static bool count_plane(const Origin *origin, const Axis *axes, int64_t *count)
{
    Py_ssize_t length = axes[0].length, stride = axes[0].strides[VALUES], found = 0;
    for (Py_ssize_t row = 0; row < axes[1].length; row++) {
        const char *mask = origin->data[VALUES] + row * axes[1].strides[VALUES];
        for (Py_ssize_t start = 0; start < length; start += UINT8_MAX) {
            uint8_t some = 0; /* a byte, so that a vector holds many */
            for (Py_ssize_t i = start, end = Py_MIN(length, start + UINT8_MAX); i < end; i++)
                some += mask[i * stride] != 0;
            found += some;
        }
    }
    *count += found;
    return true;
}

/* Here the indices are the list to fill, and the step is the address that offsets count from. Each
   offset is written, and kept only if it counts, since a branch on a mask is often mispredicted. The
   list's length is a bound, as another thread may be writing the mask. */
static bool list_plane(const Origin *origin, const Axis *axes, int64_t *count)
{
    const Axis inner = axes[0], outer = axes[1];
    int64_t *offsets = (int64_t *)origin->data[INDEX], found = *count, most = origin->length;
    for (Py_ssize_t row = 0; row < outer.length; row++) {
        const char *mask = origin->data[VALUES] + row * outer.strides[VALUES];
        int64_t offset = (intptr_t)origin->data[TABLE] - origin->step + row * outer.strides[TABLE];
        for (Py_ssize_t i = 0; i < inner.length && found < most; i++) {
            offsets[found] = offset + i * inner.strides[TABLE];
            found += mask[i * inner.strides[VALUES]] != 0;
        }
    }
    *count = found;
    return true;
}

/* Offsets count from the lowest address, to which the selection's start is moved. */
static int list_mask(Selection *selection, const Strided *table, KeyArray *array)
{
    static const Py_ssize_t offset_stride = sizeof(int64_t);
    const Strided *mask = &array->indices;
    Selection walk;
    Py_ssize_t low = 0, span = 1;
    for (int i = 0; i < mask->ndim; i++) {
        Py_ssize_t length = table->shape[array->axis + i], stride = table->strides[array->axis + i];
        if (mask->shape[i] != length && mask->shape[i])
            return REFUSE("the mask has length %zd where axis %d has length %zd", mask->shape[i],
                          array->axis + i, length);
        walk.axes[i] = (Axis){mask->shape[i], {stride, 0, mask->strides[i]}};
        low += length ? Py_MIN(0, (length - 1) * stride) : 0;
        span += length ? Py_ABS((length - 1) * stride) : 0;
    }
    walk.ndim = mask->ndim;
    Origin origin = {.data = {table->data, table->data, mask->data}, .step = (intptr_t)table->data + low};
    int64_t count = 0, listed = 0;
    if (simplify_axes(&walk))
        run_planes(count_plane, origin, walk.axes, walk.ndim, &count);
    size_t bytes = ((size_t)count + 1) * sizeof(int64_t);
    if (!(origin.data[INDEX] = block_acquire(bytes, false)))
        return discard(PyErr_NoMemory());
    if ((origin.length = count))
        run_planes(list_plane, origin, walk.axes, walk.ndim, &listed);
    *array = (KeyArray){{origin.data[INDEX], DT_I64, 1, &array->count, &offset_stride, NULL},
                        span, 1, array->axis, listed, bytes};
    selection->origin.data[TABLE] += low;
    return 0;
}

static bool add_offsets(const Origin *origin, const Axis *axes, int64_t *refused)
{
    Py_ssize_t low = Py_MIN(0, (origin->length - 1) * origin->step);
    FOR_EACH_SELECTED(*(int64_t *)value += offset - low);
}

/* Checks the indices, and makes one array of offsets from them all. */
static int merge_arrays(Selection *selection, const KeyArray *arrays, int count, Axis *shared, int ndim)
{
    Py_ssize_t bytes = sizeof(int64_t), span = 1;
    for (int axis = ndim; axis--;) {
        shared[axis].strides[INDEX] = bytes;
        if (__builtin_mul_overflow(bytes, shared[axis].length, &bytes))
            return discard(PyErr_Format(PyExc_ValueError, "the indices broadcast to too large a shape"));
    }
    if (!(selection->offsets = block_acquire(selection->offset_bytes = (size_t)bytes + 1, true)))
        return discard(PyErr_NoMemory());
    for (const KeyArray *array = arrays; bytes && array < arrays + count; array++) {
        Selection walk;
        walk.origin = (Origin){{selection->offsets, array->indices.data, selection->offsets},
                               array->length, array->step, 0};
        walk.ndim = ndim;
        walk.indexed_axis = array->axis;
        for (int axis = 0; axis < ndim; axis++)
            walk.axes[axis] = (Axis){shared[axis].length,
                                     {0, stride_within(&array->indices, ndim, axis), shared[axis].strides[INDEX]}};
        simplify_axes(&walk);
        if (finish_loops(&walk, NULL, run_planes(add_offsets, walk.origin, walk.axes, walk.ndim, &walk.refused)) < 0)
            return -1;
        Py_ssize_t reach = (array->length - 1) * array->step;
        selection->origin.data[TABLE] += Py_MIN(0, reach);
        span += Py_ABS(reach);
    }
    selection->origin.data[INDEX] = selection->offsets;
    selection->origin.length = span;
    selection->origin.step = 1;
    return 0;
}

/* Puts the axes that the arrays broadcast to at `place` among the others. */
static int add_arrays(Selection *selection, KeyArray *arrays, int count, int place)
{
    int ndim = 0;
    for (int i = 0; i < count; i++)
        ndim = Py_MAX(ndim, arrays[i].indices.ndim);
    if (selection->ndim + ndim > MAX_DIMS)
        return REFUSE("a tensor has at most %d dimensions, not %d", MAX_DIMS, selection->ndim + ndim);
    bool is_unvisited = !selection->owners[TABLE]; /* then no loop would check the indices */
    for (int axis = 0; axis < selection->ndim; axis++)
        is_unvisited |= !selection->axes[axis].length;
    Axis *shared = selection->axes + place;
    memmove(shared + ndim, shared, (size_t)(selection->ndim - place) * sizeof *shared);
    selection->ndim += ndim;
    for (int axis = 0; axis < ndim; axis++)
        shared[axis] = (Axis){1, {0, stride_within(&arrays->indices, ndim, axis), 0}};
    for (int i = 0; i < count; i++) {
        const Strided *indices = &arrays[i].indices;
        for (int axis = 0; axis < indices->ndim; axis++) {
            Py_ssize_t *length = &shared[ndim - indices->ndim + axis].length, own = indices->shape[axis];
            if (*length != 1 && own != 1 && own != *length)
                return REFUSE("the indices do not broadcast together: they have lengths %zd and %zd", *length, own);
            *length = own == 1 ? *length : own;
        }
    }
    selection->indexed_axis = arrays->axis;
    if (count > 1 || is_unvisited)
        return merge_arrays(selection, arrays, count, shared, ndim);
    selection->origin.data[INDEX] = arrays->indices.data;
    selection->origin.length = arrays->length;
    selection->origin.step = arrays->step;
    selection->owners[INDEX] = Py_XNewRef(arrays->indices.owner);
    if ((selection->offset_bytes = arrays->owned_bytes))
        selection->offsets = arrays->indices.data;
    arrays->owned_bytes = 0;
    return 0;
}

static bool is_array(PyObject *item) { return PyArray_Check(item) || is_tensor(item); }

/* Reads the key's arrays, and gives the number of axes that its ... stands for; or -1. */
static int read_key(PyObject *key, int ndim, KeyArray *arrays, int *count)
{
    Py_ssize_t indexed = 0, ellipses = 0, added = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); i++) {
        PyObject *item = PyTuple_GET_ITEM(key, i);
        if (PySlice_Check(item) || PyLong_Check(item)) {
            indexed++;
            added -= PyLong_Check(item);
        } else if (item == Py_None || item == Py_Ellipsis) {
            added += item == Py_None;
            ellipses += item == Py_Ellipsis;
        } else if (*count == MAX_DIMS) {
            return REFUSE("an index can have at most %d arrays", MAX_DIMS);
        } else {
            KeyArray *array = &arrays[*count];
            if (read_strided(item, &array->indices) < 0)
                return -1;
            array->owned_bytes = 0;
            ++*count;
            if (array->indices.dtype != DT_I64 && array->indices.dtype != DT_BOOL)
                return REFUSE("an array in an index must be int64 or bool");
            int taken = array->indices.dtype == DT_BOOL ? array->indices.ndim : 1;
            indexed += taken;
            added -= taken;
        }
    }
    if (indexed > ndim)
        return REFUSE("too many indices: %zd for a tensor with %d axes", indexed, ndim);
    if (ellipses > 1)
        return REFUSE("an index can have only one ...");
    if (ndim + added > MAX_DIMS)
        return REFUSE("a tensor has at most %d dimensions, not %zd", MAX_DIMS, ndim + added);
    return ndim - (int)indexed;
}

static int add_int_or_slice(Selection *selection, PyObject *item, int axis, Py_ssize_t length, Py_ssize_t stride)
{
    Py_ssize_t start, stop, step;
    if (PySlice_Check(item)) {
        if (PySlice_Unpack(item, &start, &stop, &step) < 0)
            return -1;
        length = PySlice_AdjustIndices(length, &start, &stop, step);
        selection->axes[selection->ndim++] = (Axis){length, {length > 1 ? stride * step : 0}};
    } else if ((start = PyNumber_AsSsize_t(item, NULL)) < -length || start >= length) {
        return REFUSE("index %S is out of bounds for axis %d of length %zd", item, axis, length);
    }
    if (length)
        selection->origin.data[TABLE] += stride * (start < 0 ? start + length : start);
    return 0;
}

/* Gives the place of the arrays' axes: theirs if they stand together, with any ints; else the front. */
static int apply_key(Selection *selection, const Strided *table, PyObject *key, int spare, KeyArray *array)
{
    int axis = 0, place = 0, runs = 0;
    bool was_advanced = false;
    for (Py_ssize_t i = 0; i <= PyTuple_GET_SIZE(key); i++) {
        PyObject *item = i < PyTuple_GET_SIZE(key) ? PyTuple_GET_ITEM(key, i) : Py_Ellipsis;
        bool is_basic = PySlice_Check(item) || item == Py_None || item == Py_Ellipsis;
        if (!is_basic && !was_advanced)
            place = runs++ ? 0 : selection->ndim;
        was_advanced = !is_basic;
        if (item == Py_None) {
            selection->axes[selection->ndim++] = (Axis){.length = 1};
        } else if (item == Py_Ellipsis) {
            for (; spare; spare--, axis++)
                selection->axes[selection->ndim++] = (Axis){table->shape[axis], {table->strides[axis]}};
        } else if (is_basic || !is_array(item)) {
            if (add_int_or_slice(selection, item, axis, table->shape[axis], table->strides[axis]) < 0)
                return -1;
            axis++;
        } else if (array->indices.dtype == DT_BOOL) {
            array->axis = axis;
            axis += array->indices.ndim;
            if (list_mask(selection, table, array++) < 0)
                return -1;
        } else {
            array->length = table->shape[axis];
            array->step = table->strides[axis];
            array++->axis = axis++;
        }
    }
    return place;
}

int select_by_key(Selection *selection, const Strided *table, PyObject *key)
{
    start_selection(selection, table);
    if (!PyTuple_Check(key))
        return discard(PyErr_Format(PyExc_TypeError, "a key must be a tuple"));
    KeyArray arrays[MAX_DIMS];
    int count = 0, spare = read_key(key, table->ndim, arrays, &count);
    int place = spare < 0 ? -1 : apply_key(selection, table, key, spare, arrays);
    int status = place < 0 ? -1 : count ? add_arrays(selection, arrays, count, place) : 0;
    for (int i = 0; i < count; i++)
        if (arrays[i].owned_bytes)
            block_release(arrays[i].indices.data, arrays[i].owned_bytes);
    return status;
}
