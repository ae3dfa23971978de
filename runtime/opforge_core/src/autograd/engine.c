/* The backward loop. A node runs once all its gradients have arrived, the newest node first.
   No .grad changes until the whole pass has succeeded.

   A gradient that only unused results would have given is absent. No backward runs on it, and it
   becomes zeros only where the user sees it. */
#include "autograd/plan.h"

typedef struct {
    Plan plan;
    bool fills_grad, retain_graph, checks_nan;
    Tensor **grads;  /* for every slot of every task */
    bool *absent;    /* likewise: an absent gradient has arrived */
    Task **ready;    /* a heap on the nodes' sequence numbers */
    Py_ssize_t ready_count;
    Tensor **results; /* for the edges of the running node, as is `needed` */
    bool *needed;
    PyObject *deposits; /* tensor, gradient, tensor, gradient, ... */
} Pass;

static bool runs_before(const Task *a, const Task *b) { return a->node->sequence > b->node->sequence; }

static void push_if_ready(Pass *pass, Task *task)
{
    if (task->pending || task->queued || !task_wanted(task))
        return;
    task->queued = true;
    Py_ssize_t at = pass->ready_count++;
    for (; at && runs_before(task, pass->ready[(at - 1) / 2]); at = (at - 1) / 2)
        pass->ready[at] = pass->ready[(at - 1) / 2];
    pass->ready[at] = task;
}

static Task *pop_ready(Pass *pass)
{
    Task *first = pass->ready[0], *moved = pass->ready[--pass->ready_count];
    Py_ssize_t at = 0;
    for (Py_ssize_t child; (child = 2 * at + 1) < pass->ready_count; at = child) {
        if (child + 1 < pass->ready_count && runs_before(pass->ready[child + 1], pass->ready[child]))
            child++;
        if (!runs_before(pass->ready[child], moved))
            break;
        pass->ready[at] = pass->ready[child];
    }
    pass->ready[at] = moved;
    return first;
}

/* Takes over `grad`. */
static int deliver(Pass *pass, Task *task, int slot, Tensor *grad, PyObject *producer)
{
    Tensor **total = &pass->grads[task->grads + slot];
    grad = conform_gradient(grad, &task->node->slots[slot], producer);
    if (grad && *total)
        grad = add_gradient(*total, grad);
    Py_XSETREF(*total, grad);
    return grad ? 0 : -1;
}

static int check_for_nan(Node *node, Tensor **grads, int count)
{
    return discard(call_back("check_for_nan", "(ON)", node, tuple_of(grads, count)));
}

/* Runs the slot's hooks on its finished gradient, and notes it for .grad if a tensor wants it. */
static int observe(Pass *pass, Node *node, Slot *slot, Tensor **grad)
{
    if (slot->hooks && PyDict_GET_SIZE(slot->hooks)) {
        if (!(*grad = own_gradient(*grad))) /* a hook may write to it */
            return -1;
        Py_SETREF(*grad, (Tensor *)call_back("run_gradient_hooks", "(OO)", slot->hooks, *grad));
        if (!*grad)
            return -1;
    }
    if (pass->fills_grad && node->outdated)
        return refuse_outdated_leaf();
    /* A subclass's attributes, and so their finalizers, go before it leaves the slot. */
    Tensor *tensor = slot->retainer;
    if (!pass->fills_grad || !tensor || !Py_REFCNT(tensor) || tensor->edge.node != node)
        return 0;
    return PyList_Append(pass->deposits, (PyObject *)tensor) < 0 ||
                   PyList_Append(pass->deposits, (PyObject *)*grad) < 0
               ? -1
               : 0;
}

/* The zeros go no further, unless there are hooks, which may replace them. */
static int observe_absent(Pass *pass, Node *node, Slot *slot, Tensor **grad)
{
    bool has_hooks = slot->hooks && PyDict_GET_SIZE(slot->hooks);
    if (!has_hooks && !(pass->fills_grad && slot->retainer))
        return 0;
    int status = (*grad = zero_gradient(slot)) ? observe(pass, node, slot, grad) : -1;
    if (!has_hooks)
        Py_CLEAR(*grad);
    return status;
}

/* Fills pass->results; but gives 1 if the node's one gradient has instead been added to its total. */
static int differentiate(Pass *pass, const Task *task, Tensor **grads)
{
    Node *node = task->node;
    if (node->slot_count == 1 && node->edge_count && pass->needed[0] && !pass->checks_nan) {
        Tensor **total = &pass->grads[plan_task(&pass->plan, node->edges[0].node)->grads + node->edges[0].slot];
        int is_added = *total ? add_part(node, grads[0], total) : 0;
        if (is_added)
            return is_added;
    }
    int overwrites = overwrites_gradient(node);
    if (overwrites < 0)
        return -1;
    if (!overwrites || device_of(grads[0]) >= DEVICE_META)
        return node_differentiate(node, grads, pass->needed, pass->results);
    Tensor *own = grads[0];
    if (task->requested && !pass->fills_grad) /* the caller is still to get it */
        Py_INCREF(own);
    else
        grads[0] = NULL;
    int status = (own = own_gradient(own)) ? node_differentiate(node, &own, pass->needed, pass->results) : -1;
    Py_XDECREF(own);
    return status;
}

static int pass_on(Pass *pass, const Task *task, Tensor **grads, bool has_gradient, bool has_absent)
{
    Node *node = task->node;
    for (int i = 0; i < node->edge_count; i++) {
        Node *input = node->edges[i].node;
        pass->needed[i] = input && task_wanted(plan_task(&pass->plan, input));
        pass->results[i] = NULL;
    }
    int status = has_gradient ? differentiate(pass, task, grads) : 0;
    bool is_added = status > 0;
    status = Py_MIN(status, 0);
    if (status == 0 && pass->checks_nan)
        status = check_for_nan(node, pass->results, node->edge_count);
    for (int i = 0; status == 0 && !pass->retain_graph && i < node->saved_count; i++)
        if (node->saved[i].state != SAVED_SHAPE)
            release_saved(&node->saved[i]);
    for (int i = 0; i < node->edge_count; i++) {
        if (status < 0 || !pass->needed[i]) {
            Py_XDECREF(pass->results[i]);
            continue;
        }
        Task *input = plan_task(&pass->plan, node->edges[i].node);
        if (pass->results[i])
            status = deliver(pass, input, node->edges[i].slot, pass->results[i], node->name);
        else if (has_gradient ? node->op && !is_added : has_absent)
            pass->absent[input->grads + node->edges[i].slot] = true;
        input->pending--;
        push_if_ready(pass, input);
    }
    return status;
}

static int run_task(Pass *pass, Task *task)
{
    Node *node = task->node;
    Tensor **grads = &pass->grads[task->grads];
    const bool *absent = &pass->absent[task->grads];
    bool has_gradient = false, has_absent = false;
    for (int i = 0; i < node->slot_count; i++) {
        Slot *slot = &node->slots[i];
        if (grads[i] ? observe(pass, node, slot, &grads[i]) < 0
                     : absent[i] && observe_absent(pass, node, slot, &grads[i]) < 0)
            return -1;
        has_absent |= absent[i];
        has_gradient |= grads[i] != NULL;
    }
    if (task->runs && pass_on(pass, task, grads, has_gradient, has_absent) < 0)
        return -1;
    for (int i = 0; (pass->fills_grad || !task->requested) && i < node->slot_count; i++)
        Py_CLEAR(grads[i]);
    return PyErr_CheckSignals();
}

static int make_deposits(PyObject *deposits)
{
    PyObject **items = PySequence_Fast_ITEMS(deposits);
    Py_ssize_t count = PyList_GET_SIZE(deposits);
    for (Py_ssize_t i = 1; i < count; i += 2) {
        Tensor *grad = (Tensor *)items[i];
        items[i] = Py_NewRef(Py_None);
        if (!(grad = own_gradient_for(grad, (Tensor *)items[i - 1])))
            return -1;
        Py_SETREF(items[i], (PyObject *)grad);
    }
    return accumulate_grads(items, items + 1, count / 2, 2);
}

static PyObject *collect(Pass *pass, const Edge *inputs, Py_ssize_t count)
{
    PyObject *found = PyTuple_New(count);
    for (Py_ssize_t i = 0; found && i < count; i++) {
        Py_ssize_t at = plan_task(&pass->plan, inputs[i].node)->grads + inputs[i].slot;
        Tensor **grad = &pass->grads[at];
        if (!*grad && pass->absent[at] &&
            !(*grad = zero_gradient(&inputs[i].node->slots[inputs[i].slot])))
            Py_CLEAR(found);
        else
            PyTuple_SET_ITEM(found, i, Py_NewRef(*grad ? (PyObject *)*grad : Py_None));
    }
    /* Only now can a gradient be told to be nobody else's. */
    for (Py_ssize_t i = 0; i < pass->plan.slot_total; i++)
        Py_CLEAR(pass->grads[i]);
    for (Py_ssize_t i = 0; found && i < count; i++) {
        PyObject **item = &PySequence_Fast_ITEMS(found)[i], *grad = *item;
        *item = NULL;
        if (!(*item = grad == Py_None ? grad : (PyObject *)own_gradient((Tensor *)grad)))
            Py_CLEAR(found);
    }
    return found;
}

static int prepare(Pass *pass, const Edge *roots, Py_ssize_t root_count, const Edge *inputs,
                   Py_ssize_t input_count)
{
    Plan *plan = &pass->plan;
    for (Py_ssize_t i = 0; i < input_count; i++) {
        Py_ssize_t number = plan_add(plan, inputs[i].node);
        if (number < 0)
            return -1;
        plan->tasks[number].requested = true;
    }
    for (Py_ssize_t i = 0; i < root_count; i++)
        if (plan_explore(plan, roots[i].node, pass->fills_grad) < 0)
            return -1;
    pass->grads = PyMem_Calloc((size_t)plan->slot_total, sizeof(Tensor *));
    pass->absent = PyMem_Calloc((size_t)plan->slot_total, sizeof(bool));
    pass->ready = PyMem_New(Task *, plan->count);
    pass->results = PyMem_New(Tensor *, plan->widest);
    pass->needed = PyMem_New(bool, plan->widest);
    if (!pass->grads || !pass->absent || !pass->ready || !pass->results || !pass->needed)
        return discard(PyErr_NoMemory());
    return (pass->deposits = PyList_New(0)) ? 0 : -1;
}

static PyObject *run_pass(Pass *pass, const Edge *edges, PyObject *grads, Py_ssize_t input_count)
{
    Py_ssize_t root_count = PyTuple_GET_SIZE(grads);
    if (prepare(pass, edges, root_count, edges + root_count, input_count) < 0)
        return NULL;
    for (Py_ssize_t i = 0; i < root_count; i++) {
        Task *root = plan_task(&pass->plan, edges[i].node);
        Tensor *grad = (Tensor *)Py_NewRef(PyTuple_GET_ITEM(grads, i));
        if (deliver(pass, root, edges[i].slot, grad, edges[i].node->name) < 0)
            return NULL;
        push_if_ready(pass, root);
    }
    while (pass->ready_count)
        if (run_task(pass, pop_ready(pass)) < 0)
            return NULL;
    if (!pass->fills_grad)
        return collect(pass, edges + root_count, input_count);
    return make_deposits(pass->deposits) < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *run_backward(PyObject *outputs, PyObject *grads, PyObject *inputs, bool retain_graph)
{
    Pass pass = {.fills_grad = inputs == Py_None, .retain_graph = retain_graph,
                 .checks_nan = context_value(anomaly_mode_var) == Py_True};
    Py_ssize_t root_count = PyTuple_GET_SIZE(outputs), held = 0;
    Py_ssize_t count = root_count + (pass.fills_grad ? 0 : PyTuple_GET_SIZE(inputs));
    /* Held for the whole pass: a hook could give any of these tensors another edge. */
    Edge *edges = PyMem_New(Edge, count);
    if (!edges)
        return PyErr_NoMemory();
    for (; held < count; held++) {
        Tensor *tensor = (Tensor *)(held < root_count ? PyTuple_GET_ITEM(outputs, held)
                                                      : PyTuple_GET_ITEM(inputs, held - root_count));
        if (tensor_refresh(tensor) < 0)
            break;
        if (!tensor->edge.node) {
            PyErr_Format(PyExc_RuntimeError, "%s %zd does not require grad",
                         held < root_count ? "output" : "input",
                         held < root_count ? held : held - root_count);
            break;
        }
        edges[held] = edge_copy(tensor->edge);
    }
    PyObject *result = held == count ? run_pass(&pass, edges, grads, count - root_count) : NULL;
    if (pass.grads)
        release_all(pass.grads, pass.plan.slot_total);
    Py_XDECREF(pass.deposits);
    PyMem_Free(pass.grads);
    PyMem_Free(pass.absent);
    PyMem_Free(pass.ready);
    PyMem_Free(pass.results);
    PyMem_Free(pass.needed);
    plan_free(&pass.plan);
    while (held--)
        Py_DECREF(edges[held].node);
    PyMem_Free(edges);
    return result;
}
