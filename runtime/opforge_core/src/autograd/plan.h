/* The part of a graph that one backward pass visits. All of a pass's state is here, none in the
   nodes, so that passes can nest and run in several threads. */
#ifndef OPFORGE_PLAN_H
#define OPFORGE_PLAN_H

#include "autograd/graph.h"

typedef struct {
    Node *node;         /* borrowed: the pass holds the roots, and edges never change */
    Py_ssize_t grads;   /* where its slots' gradients start in Plan.grads */
    Py_ssize_t pending; /* edges into it that have yet to deliver */
    Py_ssize_t parent;  /* the search's way back, with `next_edge` */
    int next_edge;
    bool requested; /* the caller asked for the gradient of one of its outputs */
    bool runs;      /* its backward leads to something wanted */
    bool visited, queued;
} Task;

typedef struct {
    Task *tasks;
    Py_ssize_t count, capacity;
    Py_ssize_t *index; /* open addressing over 2 * capacity cells: task number + 1, or 0 */
    Py_ssize_t slot_total;
    int widest; /* the most edges that any node has */
} Plan;

static inline bool task_wanted(const Task *task) { return task->runs || task->requested; }

/* The task of a node that the plan has. */
Task *plan_task(const Plan *plan, const Node *node);

/* The number of the node's task, made if need be; -1 with MemoryError. */
Py_ssize_t plan_add(Plan *plan, Node *node);

/* Adds all that `root` depends on. With `everything`, each node that fills a .grad or has hooks
   counts as requested. */
int plan_explore(Plan *plan, Node *root, bool everything);

void plan_free(Plan *plan);

#endif
