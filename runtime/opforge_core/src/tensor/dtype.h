/* The dtypes: their sizes, their promotion, and casts between them. */
#ifndef OPFORGE_DTYPE_H
#define OPFORGE_DTYPE_H

#include "core.h"

enum { MAX_ITEMSIZE = 16 };

extern const int dtype_itemsize[DT_COUNT];
/* A foreign dtype's is NULL until dtype_from_descr or dtype_converter first gives that dtype. */
extern PyArray_Descr *dtype_descr[DT_COUNT];
extern const char *const dtype_names[DT_COUNT];
extern const bool dtype_casts_same_kind[DT_COUNT][DT_COUNT];

static inline bool is_complex(DType dtype) { return COMPLEX_DTYPES >> dtype & 1; }
static inline bool is_inexact(DType dtype) { return (REAL_DTYPES | COMPLEX_DTYPES) >> dtype & 1; }
static inline bool is_integer(DType dtype) { return (SIGNED_DTYPES | UNSIGNED_DTYPES) >> dtype & 1; }
static inline bool is_signed(DType dtype) { return SIGNED_DTYPES >> dtype & 1; }
/* Another package adds it to NumPy, which can hold it but is not trusted to compute in it. */
static inline bool is_foreign(DType dtype) { return FOREIGN_DTYPES >> dtype & 1; }

/* What formulas on whole tensors compute it in. */
static inline DType working_dtype(DType dtype)
{
    static const uint8_t working[DT_COUNT] = DTYPE_WORKING;
    return (DType)working[dtype];
}

static inline bool is_aligned(uintptr_t address, DType dtype)
{
    return (address & ((dtype_itemsize[dtype] >> is_complex(dtype)) - 1)) == 0;
}

int dtypes_init(void);
extern PyMethodDef dtype_functions[];

/* The default dtype of a Python bool, int, float or complex; DT_NONE for anything else. */
DType scalar_dtype(PyObject *object);

/* DT_NONE if tensors can't hold it. Byte order is ignored. */
DType dtype_from_descr(PyArray_Descr *descr);

/* An "O&" converter from anything that numpy.dtype takes. */
int dtype_converter(PyObject *object, void *dtype);

/* Promotes operands of the `strong` dtypes with Python scalars whose widest default dtype is
   `weak`. `strong` has a bit per dtype; `weak` may be DT_NONE. float64 if there is nothing. */
DType promote(unsigned strong, DType weak);

/* Converts n strided elements, aligned or not. */
typedef void (*Cast)(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to,
                     Py_ssize_t to_step);
extern Cast casts[DT_COUNT][DT_COUNT];
/* Replaces some of them, once. */
void choose_fast_casts(void);

#endif
