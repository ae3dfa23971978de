/* Products of small matrices. */
#include "routines/routines.h"
#include "routines/stacks.h"

/* In multiplications. BLAS is quicker past the first for one matrix, once NumPy's call, which
   costs about the second, is paid for. */
enum { MOST_FOR_EACH = 64, MOST_FOR_ALL = 1024 };

UNROLLING void multiply_each(Stacks *stacks, void *result, int rows, int inner, int columns)
{
    double a[LONGEST_SIDE * LONGEST_SIDE], b[LONGEST_SIDE * LONGEST_SIDE], c[LONGEST_SIDE * LONGEST_SIDE];
    for (npy_intp place = 0; place < stacks->walk.size; place++, stacks_advance(stacks)) {
        load_matrix(stacks, 0, rows, inner, a);
        load_matrix(stacks, 1, inner, columns, b);
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < columns; j++) {
                double total = 0;
                for (int k = 0; k < inner; k++)
                    total += a[i * inner + k] * b[k * columns + j];
                c[i * columns + j] = total;
            }
        store_item(stacks->dtype, result, place, rows * columns, c);
    }
}

PyObject *py_small_product(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    Stacks stacks;
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "needs 2 arrays, not %zd", count);
    if (!stacks_start(&stacks, args[0], args[1]) || stacks.operands[0].columns != stacks.operands[1].rows)
        Py_RETURN_NONE;
    int rows = stacks.operands[0].rows, inner = stacks.operands[1].rows, columns = stacks.operands[1].columns;
    int work = rows * inner * columns;
    if (work > MOST_FOR_EACH && stacks.walk.size > MOST_FOR_ALL / work)
        Py_RETURN_NONE;
    PyArrayObject *result = stacks_result(&stacks, true);
    if (!result)
        return NULL;
    PyThreadState *state = release_gil_for(PyArray_SIZE(result));
#define IF_SIDES(m, k, n)                              \
    if (rows == m && inner == k && columns == n)       \
        multiply_each(&stacks, PyArray_DATA(result), m, k, n); \
    else
#define IF_SIDE(n) IF_SIDES(n, n, n) IF_SIDES(n, n, 1) IF_SIDES(1, n, 1)
    IF_SIDE(2) IF_SIDE(3) IF_SIDE(4) multiply_each(&stacks, PyArray_DATA(result), rows, inner, columns);
    restore_gil(state);
    return (PyObject *)result;
}
