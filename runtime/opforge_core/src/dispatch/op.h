/* An op as the dispatcher sees it. opforge_core._tables builds the tables; op.c reads them. */
#ifndef OPFORGE_OP_H
#define OPFORGE_OP_H

#include "dispatch/memo.h"
#include "loops/kernel.h"

/* The roles up to ROLE_SCALAR are those of operands, which reach the kernel as tensors. The rest
   are those of settings. */
typedef struct {
    PyObject *name;
    PyObject *fallback;  /* the default; NULL if required */
    PyObject *convert;   /* checks and freezes a value; NULL for a tensor */
    PyObject *unchanged; /* the types that it would return as they are */
    PyObject *aliases;   /* a tuple of other keywords for it */
    PyObject *stand_in;  /* of a hidden flag: what its argument is in place of None */
    int flag_of;         /* and that argument's position; -1 if this is no flag */
    int is_key;          /* all of whose 64 bits count */
    int is_index;
    Role role;
    Form form;
    int position; /* among the parameters */
    int index;    /* among the operands, or among the settings */
} Parameter;

static inline bool is_list(const Parameter *parameter) { return parameter->form >= FORM_LIST; }

/* Whether an external op's function takes it, by name. */
static inline bool is_keyword(const Parameter *parameter)
{
    return parameter->role > ROLE_SCALAR && parameter->role != ROLE_DEVICE;
}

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
    DType dtype, operands[MAX_ARGUMENTS], results[MAX_RESULTS];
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
    int public_count; /* the parameters before the hidden flags */
    bool has_out, compares_order, fills_settings, keeps_halves;
    bool is_plain;     /* elementwise, with one result, and only tensors that share a dtype */
    bool count_varies; /* some parameter is optional, or a list */
    int variadic;      /* the position of the parameter that takes the rest; -1 if none */
    Parameter parameters[MAX_ARGUMENTS];
    const Parameter *operands[MAX_ARGUMENTS]; /* those that are, by index */
    int setting_with[ROLE_COUNT]; /* -1 if none */
    DType compute_dtype[DT_COUNT]; /* by promoted input dtype */
    Signature *signatures[DT_COUNT]; /* each NULL until first needed */
    PyObject *assembler;             /* a _tables.Signatures, which makes and keeps them */
    PyObject *run, *body, *length; /* see _tables.Definition; `length` may be NULL */
    PyObject *requires;            /* checks its parameters; may be NULL */
    PyObject *result_tuple;        /* the named tuple of an op with several results */

    /* Of an external op. */
    PyObject *keywords;                     /* the names of the settings that its function takes */
    PyObject *function;                     /* owned; NULL until first called */

    Memo *memo; /* see Question */
} Op;

/* The first word of a key in an op's memo. From 0 up, it asks for that parameter's converted value. */
typedef enum { QUESTION_OF_KIND = -1, QUESTION_REQUIRES = -2 } Question;

/* A composite records through its calls, and an op with a signature in its `run`. */
static inline bool records_itself(const Op *op)
{
    return op->kind == KIND_COMPOSITE || op->kind == KIND_FUSED;
}

/* What the caller gave for one operand: a parameter's value, or an item of it. */
typedef struct {
    const Parameter *parameter;
    PyObject *value;
} Given;

/* One call under way. Its operands are a flat sequence, in which lists are spliced and absent
   arguments are left out: first the tensor arguments, then the scalar parameters. */
typedef struct {
    Op *op;
    const Signature *signature;
    Device device;
    int tensor_count, operand_count, list_count, out_count;
    bool records; /* grad mode is on, and an operand needs a gradient */
    bool computes_last; /* only with `out`: see can_compute_last */

    /* Borrowed. */
    PyObject *out, *values[MAX_ARGUMENTS]; /* by parameter; a list's is one of `lists` */
    Given *given;                          /* for each operand */
    Tensor *outs[MAX_RESULTS];

    /* Owned. */
    Tensor **operands, *results[MAX_RESULTS];
    PyObject *sequence; /* in place of `results`, if the op has a length: a tuple */
    PyObject *settings[MAX_ARGUMENTS], *lists[MAX_ARGUMENTS];

    int starts[MAX_ARGUMENTS + 1]; /* see first_operand */
    Given inline_given[MAX_ARGUMENTS];
    Tensor *inline_operands[MAX_ARGUMENTS];
} Call;

/* Where the operands of the parameter with this index start, and those of the one before end. */
static inline int first_operand(const Call *call, int index)
{
    return call->op->count_varies ? call->starts[index] : index;
}

/* The dtype that the signature has for an operand. */
static inline DType operand_dtype(const Call *call, int operand)
{
    return call->signature->operands[call->given[operand].parameter->index];
}

extern PyTypeObject OpType, OperatorType, ReplayedType;

/* op.c */
int op_load(Op *op);
/* It stays NULL if the op doesn't compute in that dtype. */
int op_load_signature(Op *op, DType dtype);
static inline int op_ready(Op *op) { return op->definition ? 0 : op_load(op); }

/* dispatch.c */
PyObject *op_vectorcall(PyObject *op, PyObject *const *args, size_t nargsf, PyObject *keywords);
PyObject *op_apply(Op *op, PyObject *const *args, Py_ssize_t count, PyObject *out);
/* With a value for each parameter. */
PyObject *op_apply_each(Op *op, PyObject *const *values);
/* A call in parts: start it, bind it, carry it out and end it. */
void start_call(Call *call, Op *op, PyObject *out);
PyObject *carry_out(Call *call);
void end_call(Call *call);
/* The stages of a call, as methods of Op, for the faces. See _C.pyi. */
PyObject *op_bind(Op *op, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
PyObject *op_resolve(Op *op, PyObject *values);
PyObject *op_apply_values(Op *op, PyObject *args);
PyObject *op_trace_body(Op *op, PyObject *const *args, Py_ssize_t count);
PyObject *py_intercepted(PyObject *module, PyObject *const *args, Py_ssize_t count);
/* Whether this thread's calls go to an interceptor, which may take anything as an operand. */
bool is_intercepting(void);

static inline PyObject *call_setting(const Call *call, Role role)
{
    int index = call->op->setting_with[role];
    return index < 0 || call->settings[index] == Py_None ? NULL : call->settings[index];
}

/* bind.c: fills in the call's values, and what was given for each operand. */
int bind_call(Call *call, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
/* The same from a tuple that has a value for each parameter. */
int bind_each(Call *call, PyObject *values);
int bind_items(Call *call, PyObject *const *values);
/* A new reference to an operand, in the form that a Python function is to get. */
typedef PyObject *(*Presenter)(const Call *call, int operand);
/* A new reference for each of the op's operands: an item, None, or a tuple, which for an expression
   is a TensorList. If it fails, there are none. */
int regroup_operands(const Call *call, Presenter present, bool for_expression, PyObject **arguments);

/* settings.c */
PyObject *convert_value(const Call *call, const Parameter *parameter);
int convert_settings(Call *call);
/* Puts the call's own dtype and device in the settings for them. */
void fill_settings(Call *call);

/* operands.c: fills in the call's settings, device, signature and operands. */
int resolve_call(Call *call);
bool can_be_operand(PyObject *object);
/* The signature for these dtypes (see `promote`), or for `forced`; else TypeError. */
const Signature *find_signature(Op *op, unsigned strong, DType weak, DType forced);

/* kinds.c: infers the results' shapes, makes them and computes them. */
int compute_results(Call *call);

/* views.c */
int compute_view(Call *call);

/* bodies.c */
int compute_composite(Call *call);
int compute_fused(Call *call);
PyObject *operand_as_given(const Call *call, int operand);
/* What the op's body gives; if the op has a length, a tuple of that for each position. */
PyObject *evaluate_body(const Call *call, Presenter present);
/* Takes over `value`: a tensor, a tuple of them, or NULL after an error. */
int take_results(Call *call, PyObject *value);

/* scans.c */
int compute_scan(Call *call);

/* external.c */
int compute_external(Call *call);

/* call_keys.c */
/* All that a view's kernel or a shape rule can read. */
void describe_call(const Call *call, Key *key);
/* Python code may have assigned .data since the key was made. */
bool still_describes(const Call *call, const Key *key);
/* What `work_out` gives, or gave for a recent call with these shapes and settings. */
PyObject *cached_by_shapes(const Call *call, PyObject *(*work_out)(const Call *));

/* out.c */
bool results_need_grad(const Call *call);
int read_outs(Call *call);
int check_out_shapes(const Call *call, int index, int ndim, const Py_ssize_t *shape);
bool can_compute_in_place(const Call *call, int index);
/* Whether an elementwise call can be recorded first, and then computed straight into `out`. Its
   result is then a deferred copy of `out`, so that a later write doesn't spoil what was saved. */
bool can_compute_last(const Call *call);
/* For a loop that reads after it has written, so that `out` must be apart from every operand. */
bool can_fill(const Call *call, int index);
int deliver_outs(Call *call);
int check_write(PyObject *op_name, Tensor *target, Tensor *value);
int assign(PyObject *op_name, Tensor *target, PyObject *value);

/* derivative.c */
int record_call(Call *call);
int differentiate_op(Node *node, Tensor **grads, const bool *needed, Tensor **results);

#endif
