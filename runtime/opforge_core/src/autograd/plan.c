#include "autograd/plan.h"

static Py_ssize_t *find_cell(const Plan *plan, const Node *node)
{
    size_t mask = 2 * (size_t)plan->capacity - 1;
    size_t cell = (size_t)((uintptr_t)node * UINT64_C(0x9e3779b97f4a7c15) >> 32) & mask;
    while (plan->index[cell] && plan->tasks[plan->index[cell] - 1].node != node)
        cell = (cell + 1) & mask;
    return &plan->index[cell];
}

Task *plan_task(const Plan *plan, const Node *node)
{
    return &plan->tasks[*find_cell(plan, node) - 1];
}

static int grow(Plan *plan)
{
    Py_ssize_t capacity = plan->capacity ? 4 * plan->capacity : 8;
    Task *tasks = PyMem_Realloc(plan->tasks, (size_t)capacity * sizeof(Task));
    if (tasks)
        plan->tasks = tasks;
    Py_ssize_t *index = tasks ? PyMem_Calloc(2 * (size_t)capacity, sizeof *index) : NULL;
    if (!index)
        return discard(PyErr_NoMemory());
    PyMem_Free(plan->index);
    plan->index = index;
    plan->capacity = capacity;
    for (Py_ssize_t i = 0; i < plan->count; i++)
        *find_cell(plan, tasks[i].node) = i + 1;
    return 0;
}

Py_ssize_t plan_add(Plan *plan, Node *node)
{
    if (plan->count == plan->capacity && grow(plan) < 0)
        return -1;
    Py_ssize_t *cell = find_cell(plan, node);
    if (!*cell) {
        plan->tasks[plan->count] = (Task){.node = node, .grads = plan->slot_total, .parent = -1};
        *cell = ++plan->count;
        plan->slot_total += node->slot_count;
        plan->widest = Py_MAX(plan->widest, node->edge_count);
    }
    return *cell - 1;
}

/* Not every node leads to a leaf: `h[:] = 0` starts a history from nothing. Running such a branch
   could only raise over saved values that no gradient needs. */
static bool is_observed(const Node *node)
{
    bool observed = node->is_leaf;
    for (int i = 0; i < node->slot_count; i++)
        observed |= node->slots[i].hooks || node->slots[i].retainer;
    return observed;
}

/* Depth first, with the stack threaded through the tasks. */
int plan_explore(Plan *plan, Node *root, bool everything)
{
    Py_ssize_t current = plan_add(plan, root);
    if (current < 0)
        return -1;
    if (plan->tasks[current].visited)
        return 0;
    while (current >= 0) {
        Task *task = &plan->tasks[current];
        task->visited = true;
        if (task->next_edge == task->node->edge_count) {
            task->requested |= everything && is_observed(task->node);
            if ((current = task->parent) >= 0)
                plan->tasks[current].runs |= task_wanted(task);
            continue;
        }
        Node *input = task->node->edges[task->next_edge++].node;
        if (!input)
            continue;
        Py_ssize_t child = plan_add(plan, input);
        if (child < 0)
            return -1;
        plan->tasks[child].pending++;
        if (plan->tasks[child].visited) {
            plan->tasks[current].runs |= task_wanted(&plan->tasks[child]);
        } else {
            plan->tasks[child].parent = current;
            current = child;
        }
    }
    return 0;
}

void plan_free(Plan *plan)
{
    PyMem_Free(plan->tasks);
    PyMem_Free(plan->index);
}
