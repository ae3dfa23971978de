/* LU with partial pivoting, and Cholesky's factorisation, of small matrices.

   A stack is declined, with None, if any matrix is nearly singular or has an element of an extreme
   size. So LAPACK still decides every error, and nothing here can overflow or underflow. */
#include "routines/routines.h"
#include "routines/stacks.h"

#define LARGEST_ELEMENT 0x1p60
#define LEAST_PIVOT 0x1p-120 /* so that a product of LONGEST_SIDE is in range */
#define LEAST_SHARE 0x1p-40  /* of the largest element: a smaller pivot may be a rounded 0 */

enum { SIZE = LONGEST_SIDE * LONGEST_SIDE };

typedef enum { SOLVE, INV, COFACTORS, DET, SLOGDET, LOWER_CHOLESKY, UPPER_CHOLESKY, TASK_COUNT } Task;

static const char *const TASK_NAMES[TASK_COUNT] = {
    "solve", "inv", "cofactors", "det", "slogdet", "lower_cholesky", "upper_cholesky"};

/* The largest absolute value; or infinity if one is too large, or NaN. */
UNROLLING double largest_of(const double *a, int size)
{
    double largest = 0;
    bool is_moderate = true;
    for (int i = 0; i < size; i++) {
        is_moderate &= fabs(a[i]) <= LARGEST_ELEMENT;
        largest = fabs(a[i]) > largest ? fabs(a[i]) : largest;
    }
    return is_moderate ? largest : INFINITY;
}

UNROLLING void swap_rows(double *a, int columns, int first, int second)
{
    for (int j = 0; j < columns; j++) {
        double held = a[first * columns + j];
        a[first * columns + j] = a[second * columns + j];
        a[second * columns + j] = held;
    }
}

/* Makes a upper triangular, and does the same to the rows of b. Gives the determinant: 0 at a pivot
   of 0, and NaN at another that is below `least`. */
UNROLLING double eliminate(double *a, int n, double *b, int columns, double least)
{
    double determinant = 1;
    for (int k = 0; k < n; k++) {
        int best = k;
        for (int i = k + 1; i < n; i++)
            best = fabs(a[i * n + k]) > fabs(a[best * n + k]) ? i : best;
        if (best != k) {
            swap_rows(a, n, k, best);
            swap_rows(b, columns, k, best);
            determinant = -determinant;
        }
        double pivot = a[k * n + k];
        if (fabs(pivot) < least)
            return pivot == 0 ? 0 : NAN;
        determinant *= pivot;
        for (int i = k + 1; i < n; i++) {
            double factor = a[i * n + k] / pivot;
            for (int j = k + 1; j < n; j++)
                a[i * n + j] -= factor * a[k * n + j];
            for (int j = 0; j < columns; j++)
                b[i * columns + j] -= factor * b[k * columns + j];
        }
    }
    return determinant;
}

UNROLLING void substitute_back(const double *a, int n, double *b, int columns)
{
    for (int i = n - 1; i >= 0; i--)
        for (int j = 0; j < columns; j++) {
            double rest = b[i * columns + j];
            for (int k = i + 1; k < n; k++)
                rest -= a[i * n + k] * b[k * columns + j];
            b[i * columns + j] = rest / a[i * n + i];
        }
}

/* The lower factor of a's symmetric part. */
UNROLLING bool cholesky(const double *a, int n, double *lower, double least)
{
    for (int j = 0; j < n; j++)
        for (int i = j; i < n; i++) {
            double rest = (a[i * n + j] + a[j * n + i]) / 2;
            for (int k = 0; k < j; k++)
                rest -= lower[i * n + k] * lower[j * n + k];
            if (i == j && !(rest >= least))
                return false;
            lower[j * n + i] = 0;
            lower[i * n + j] = i == j ? sqrt(rest) : rest / lower[j * n + j];
        }
    return true;
}

UNROLLING void transpose_scaled(const double *a, int n, double scale, double *into)
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            into[j * n + i] = scale * a[i * n + j];
}

UNROLLING bool factor_each(Stacks *stacks, Task task, void *const *results, int n, int columns)
{
    double a[SIZE] = {0}, b[SIZE] = {0};
    DType dtype = stacks->dtype;
    for (npy_intp place = 0; place < stacks->walk.size; place++, stacks_advance(stacks)) {
        load_matrix(stacks, 0, n, n, a);
        double largest = largest_of(a, n * n), least = Py_MAX(largest * LEAST_SHARE, LEAST_PIVOT);
        if (largest == INFINITY)
            return false;
        if (task == DET || task == SLOGDET) {
            double determinant = eliminate(a, n, b, 0, task == DET ? LEAST_PIVOT : least);
            if (determinant != determinant || (task == SLOGDET && determinant == 0))
                return false;
            if (task == SLOGDET)
                store_item(dtype, results[1], place, 1, &(double){log(fabs(determinant))});
            store_item(dtype, results[0], place, 1, &(double){task == DET ? determinant : copysign(1, determinant)});
            continue;
        }
        double determinant = 1;
        if (task == LOWER_CHOLESKY || task == UPPER_CHOLESKY) {
            if (!cholesky(a, n, b, least))
                return false;
        }
        else {
            if (task == SOLVE)
                load_matrix(stacks, 1, n, columns, b);
            else
                for (int i = 0; i < n * n; i++)
                    b[i] = i % (n + 1) == 0;
            if (!(fabs(determinant = eliminate(a, n, b, columns, least)) > 0))
                return false;
            substitute_back(a, n, b, columns);
        }
        bool transposes = task == COFACTORS || task == UPPER_CHOLESKY;
        if (transposes)
            transpose_scaled(b, n, determinant, a);
        store_item(dtype, results[0], place, n * columns, transposes ? a : b);
    }
    return true;
}

static bool factor_all(Stacks *stacks, Task task, void *const *results)
{
    int n = stacks->operands[0].rows, columns = stacks->operands[1].columns;
    return n == 2 && columns == 2   ? factor_each(stacks, task, results, 2, 2)
           : n == 3 && columns == 3 ? factor_each(stacks, task, results, 3, 3)
           : n == 3 && columns == 1 ? factor_each(stacks, task, results, 3, 1)
           : n == 4 && columns == 4 ? factor_each(stacks, task, results, 4, 4)
                                    : factor_each(stacks, task, results, n, columns);
}

PyObject *py_small_factors(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    PyObject *x, *right = NULL;
    if (!PyArg_ParseTuple(args, "sO|O", &name, &x, &right))
        return NULL;
    Task task = 0;
    while (task < TASK_COUNT && strcmp(name, TASK_NAMES[task]))
        task++;
    if (task == TASK_COUNT || (task == SOLVE) != (right != NULL))
        return PyErr_Format(PyExc_ValueError, "no task named %s takes these arguments", name);
    Stacks stacks;
    if (!stacks_start(&stacks, x, right) || !stacks.has_rows ||
        stacks.operands[0].rows != stacks.operands[0].columns || stacks.operands[0].rows != stacks.operands[1].rows)
        Py_RETURN_NONE;
    PyArrayObject *first = stacks_result(&stacks, task != DET && task != SLOGDET);
    PyArrayObject *second = first && task == SLOGDET ? stacks_result(&stacks, false) : NULL;
    PyObject *answer = NULL;
    if (task == SLOGDET ? second : first) {
        void *results[] = {PyArray_DATA(first), second ? PyArray_DATA(second) : NULL};
        PyThreadState *state = release_gil_for(PyArray_SIZE(first));
        bool is_done = factor_all(&stacks, task, results);
        restore_gil(state);
        answer = !is_done ? Py_NewRef(Py_None) : second ? PyTuple_Pack(2, first, second) : Py_NewRef(first);
    }
    Py_XDECREF(first);
    Py_XDECREF(second);
    return answer;
}
