/* Running the loop of an op with core dimensions over a batch of blocks. */
#ifndef OPFORGE_CORE_LOOPS_H
#define OPFORGE_CORE_LOOPS_H

#include "loops/kernel.h"

enum { MAX_CORE_DIMS = MAX_DIMS };

/* One operand's blocks: where they lie, and how the loop wants them. */
typedef struct {
    char *data;
    DType stored, wanted;
    int ndim;
    int core_axis; /* where its tensor has the only core axis; negative if they are last */
    Py_ssize_t shape[MAX_CORE_DIMS], strides[MAX_CORE_DIMS], size;
    bool is_output;
    bool is_packed;   /* the loop takes no step for it: its blocks lie side by side */
    bool is_buffered; /* they are converted or gathered */
    bool is_summed;   /* a gradient for blocks that several rows share */
    size_t sum_offset, sum_bytes; /* its part of a partial sum */
} BlockOperand;

typedef struct {
    of_loop loop, loop_in_lanes; /* the second may be NULL */
    const int64_t *integers;
    const double *reals;
    Walk batch;
    int count;
    BlockOperand operands[MAX_OPERANDS];
} BlockCall;

typedef enum { BLOCKS_DONE, BLOCKS_BAD_INDEX, BLOCKS_NO_MEMORY } BlockStatus;

/* block_driver.c. Needs no GIL. */
BlockStatus run_blocks(BlockCall *call);

/* block_copy.c: converts `rows` blocks, `step` bytes apart, to or from a contiguous buffer. */
void copy_blocks(const BlockOperand *operand, char *first, Py_ssize_t step, Py_ssize_t rows,
                 char *buffer);
/* The same for groups of OF_BLOCK_LANES interleaved blocks. Spare lanes get the first of an input's group. */
void copy_lanes(const BlockOperand *operand, char *first, Py_ssize_t step, Py_ssize_t rows,
                char *buffer);
bool has_contiguous_blocks(const BlockOperand *operand);
/* Whether its rows lie closer together than the elements of one block. */
bool is_transposed(const BlockOperand *operand, Py_ssize_t step);

/* block_call.c */
extern PyTypeObject BlockLauncherType;
/* What calling one does. 1 if an index was out of range, else 0; or -1 on error. */
int launch_blocks(PyObject *launcher, Tensor *const *tensors, Py_ssize_t count);

#endif
