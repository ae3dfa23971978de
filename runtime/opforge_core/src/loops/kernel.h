/* A generated kernel for one set of dtypes, and the drivers that run it on tensors. */
#ifndef OPFORGE_KERNEL_H
#define OPFORGE_KERNEL_H

#include "opforge/abi.h"
#include "tensor/tensor.h"
#include "loops/walk.h"

typedef struct {
    PyObject_HEAD
    int inputs, outputs;
    DType dtypes[MAX_OPERANDS]; /* what the loop reads and writes; never of half precision */
    of_loop loop;               /* NULL in a pack built without C */
    /* Of a cheap `combine`, as in folds.h and sweeps.h; else NULL. A reduction has the first two. */
    of_loop loop_of_rows, loop_of_neighbours, loop_up, loop_down, loop_in_series;
    of_loop loop_with_singles;  /* of a kernel with hoisted work, as in abi.h; else NULL */
    PyObject *function;         /* the same on ndarrays */
} Kernel;

extern PyTypeObject KernelType;

/* None gives NULL. False with an exception. */
bool loop_from_capsule(PyObject *capsule, of_loop *loop);

/* driver.c. Needs no GIL. */
void run_loop(const Kernel *kernel, const Walk *walk, const Memory *operands);
/* The same, shared among threads if it is large. The walk is not empty. */
void run_loop_on_threads(const Kernel *kernel, const Walk *walk, const Memory *operands);

/* Runs `kernel` on its inputs then its outputs, all on one device. The inputs broadcast to the
   outputs' shape; each is either apart from an output or the same elements. */
int launch(Kernel *kernel, Tensor *const *operands);

/* Broadcasts and converts `source` into `target`, whatever their overlap. Counts no write. */
int copy_into(Tensor *target, Tensor *source);
/* Raises what copy_into would refuse them for. */
int check_copy(Tensor *target, Tensor *source);
Tensor *tensor_copy(Tensor *source, DType dtype);

/* reduce.c: folds the axes whose bit is set. `shape` is what the inputs broadcast to, and is not
   empty; `states` are contiguous. `element` may be NULL. If it has more than `count` inputs, the
   last is each element's position. */
int reduce_on_cpu(const Kernel *element, const Kernel *combine, Tensor *const *inputs, int count,
                  const Shape *shape, uint64_t axes, Tensor *const *states);

/* scan.c. `operands` has the op's `count` operands, of which the first `tensors` broadcast to the
   results, and then those, which are not empty and overlap nothing. `element` and `finish` may be
   NULL. If `element` has more than `count` inputs, the last is each element's position. */
int scan_on_cpu(const Kernel *element, const Kernel *combine, const Kernel *finish,
                Tensor *const *operands, int tensors, int count, int axis);

/* A stretch of work that runs without the GIL if it is long enough to repay the switch. */
typedef struct {
    PyThreadState *thread;
    int count;
    bool reads_deferred_copy;
    Storage *held[MAX_OPERANDS]; /* another thread could assign a tensor's .data meanwhile */
} Unlocked;

void unlock_gil(Unlocked *unlocked, Py_ssize_t work, Tensor *const *tensors, int count);
void relock_gil(Unlocked *unlocked);

#endif
