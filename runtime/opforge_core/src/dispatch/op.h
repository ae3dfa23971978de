/* An op as the dispatcher sees it. opforge_core._tables builds the tables; op.c reads them. */
#ifndef OPFORGE_OP_H
#define OPFORGE_OP_H

#include "loops/kernel.h"

/* These two enums are mirrored in _definition.py. */
typedef enum {
    KIND_ELEMENTWISE,
    KIND_REDUCTION,
    KIND_VIEW,
    KIND_COMPOSITE, /* its calls record their own history */
    KIND_OTHER,
    KIND_OPEN, /* no fixed number of tensors: `run` takes the whole call */
} Kind;

typedef enum {
    /* Operands: they reach the kernel as tensors. */
    ROLE_SHARED,
    ROLE_REAL,
    ROLE_MASK,
    ROLE_INT,
    ROLE_LIKE, /* of open ops only */
    ROLE_SCALAR,
    /* Settings. */
    ROLE_PLAIN,
    ROLE_NUMBER, /* takes part in promotion as a Python scalar does */
    ROLE_DTYPE,
    ROLE_DEVICE,
    ROLE_SHAPE,
    ROLE_COPY,
    ROLE_AXES,
    ROLE_KEEPDIMS,
    ROLE_COUNT,
} Role;

typedef struct {
    PyObject *name;
    PyObject *fallback; /* the default; NULL if required */
    PyObject *convert;  /* checks and freezes a value; NULL for a tensor */
    Role role;
    int index; /* among the operands, or among the settings */
} Parameter;

/* How to get the gradients of some operands. A source is an index into: the results' gradients,
   the operands, the results, then the operands and results again, for their shapes alone. */
typedef struct {
    unsigned targets; /* a bit per operand; 0 if there is no such gradient */
    int source_count;
    uint8_t sources[MAX_OPERANDS];
    Kernel *kernel;    /* fused, first order only; may be NULL */
    PyObject *formula; /* on differentiable ops; NULL passes the one source on unchanged */
} Gradient;

enum { STAGE_MAIN, STAGE_ELEMENT = 0, STAGE_COMBINE, STAGE_FINISH, STAGE_START, STAGE_COUNT };

/* An op at one compute dtype. */
typedef struct {
    PyObject *definition;
    DType operands[MAX_ARGUMENTS], results[MAX_RESULTS];
    Kernel *kernels[STAGE_COUNT]; /* NULL where a stage would only copy */
    Kernel *quick[STAGE_COUNT];   /* a fold's cheaper ones; all NULL if it has none */
    Gradient joint;               /* all at once, where they share work */
    Gradient gradients[];         /* one per operand */
} Signature;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *dict, *name;
    PyObject *loader;
    PyObject *definition; /* NULL until first needed; owns what the fields below point to */
    Kind kind;
    int parameter_count, operand_count, tensor_count, setting_count, result_count;
    bool has_out, compares_order;
    Parameter parameters[MAX_ARGUMENTS];
    int setting_with[ROLE_COUNT]; /* -1 if none */
    DType compute_dtype[DT_COUNT]; /* by promoted input dtype */
    Signature *signatures[DT_COUNT];
    PyObject *run;          /* the kinds that Python carries out */
    PyObject *result_tuple; /* the named tuple of an op with several results */
} Op;

/* One call under way. It owns its references, except those to `outs`. */
typedef struct {
    Op *op;
    const Signature *signature;
    Device device;
    int out_count;
    Tensor *operands[MAX_ARGUMENTS], *results[MAX_RESULTS], *outs[MAX_RESULTS];
    PyObject *settings[MAX_ARGUMENTS];
    bool records; /* grad mode is on, and an operand needs a gradient */
} Call;

extern PyTypeObject OpType, OperatorType;

/* op.c */
int op_load(Op *op);
static inline int op_ready(Op *op) { return op->definition ? 0 : op_load(op); }

/* dispatch.c */
PyObject *op_vectorcall(PyObject *op, PyObject *const *args, size_t nargsf, PyObject *keywords);
PyObject *op_apply(Op *op, PyObject *const *args, Py_ssize_t count, PyObject *out);

static inline PyObject *call_setting(const Call *call, Role role)
{
    int index = call->op->setting_with[role];
    return index < 0 || call->settings[index] == Py_None ? NULL : call->settings[index];
}

/* operands.c: fills in the call's settings, device, signature and operands. */
int resolve_call(Call *call, PyObject *const *values);
bool can_be_operand(PyObject *object);
/* The signature for these dtypes (see `promote`), or for `forced`; else TypeError. */
const Signature *find_signature(Op *op, unsigned strong, DType weak, DType forced);

/* kinds.c: infers the results' shapes, makes them and computes them. */
int compute_results(Call *call);

/* out.c */
int read_outs(Call *call, PyObject *out);
int check_out_shapes(const Call *call, int index, int ndim, const Py_ssize_t *shape);
bool can_compute_in_place(const Call *call, int index);
int deliver_outs(Call *call);
int check_write(PyObject *op_name, Tensor *target, Tensor *value);
int assign(PyObject *op_name, Tensor *target, PyObject *value);

/* derivative.c */
int record_call(Call *call);
int differentiate_op(Node *node, Tensor **grads, const bool *needed, Tensor **results);

#endif
