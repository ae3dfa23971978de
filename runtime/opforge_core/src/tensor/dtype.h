/* The fourteen dtypes: their sizes, NumPy 2's promotion, and casts between them. */
#ifndef OPFORGE_DTYPE_H
#define OPFORGE_DTYPE_H

#include "core.h"

typedef enum {
    DT_BOOL,
    DT_I8, DT_I16, DT_I32, DT_I64,
    DT_U8, DT_U16, DT_U32, DT_U64,
    DT_F16, DT_F32, DT_F64,
    DT_C64, DT_C128,
    DT_COUNT,
    DT_NONE = DT_COUNT,
} DType;

enum { MAX_ITEMSIZE = 16 };

extern const int dtype_itemsize[DT_COUNT];
extern PyArray_Descr *dtype_descr[DT_COUNT];
extern bool dtype_casts_same_kind[DT_COUNT][DT_COUNT];

static inline bool is_complex(DType dtype) { return dtype == DT_C64 || dtype == DT_C128; }
static inline bool is_inexact(DType dtype) { return dtype >= DT_F16 && dtype <= DT_C128; }
static inline bool is_integer(DType dtype) { return dtype >= DT_I8 && dtype <= DT_U64; }
static inline bool is_signed(DType dtype) { return dtype >= DT_I8 && dtype <= DT_I64; }

/* What formulas on whole tensors compute it in. */
static inline DType working_dtype(DType dtype) { return dtype == DT_F16 ? DT_F32 : dtype; }

static inline bool is_aligned(uintptr_t address, DType dtype)
{
    return (address & ((dtype_itemsize[dtype] >> is_complex(dtype)) - 1)) == 0;
}

int dtypes_init(void);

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
