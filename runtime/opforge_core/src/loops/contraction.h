/* A matrix product whose batch, rows, columns and inner axis are each several strided axes.
 *
 * BLAS takes one stride for each, so a view of overlapping windows would have to be copied for it.
 * Here an element lies at the sum of two offsets, which are looked up in tables. The left factor is
 * read where it lies, and the right one is copied a panel at a time. */
#ifndef OPFORGE_CONTRACTION_H
#define OPFORGE_CONTRACTION_H

#include "core.h"

enum {
    PANEL_BYTES = 256, /* of a row of a panel */
    PANEL_DEPTH = 160, /* its most rows: it stays in the first cache */
    TILE_ROWS = 6,     /* the rows whose sums are held in registers */
};

/* Element (i, j) is at `data + rows[i] + columns[j]`. */
typedef struct {
    char *data;
    const Py_ssize_t *rows, *columns;
    int row_count, column_count;
} Scattered;

/* What is compiled for each dtype and instruction set. A panel's rows are PANEL_BYTES apart. */
typedef struct {
    int lanes;
    void (*load)(const Scattered *matrix, char *panel);
    void (*store)(const Scattered *matrix, char *panel);
    void (*add)(const Scattered *matrix, char *panel); /* the matrix may overlap itself */
    /* The panel `sums` gets `left` times the first `vectors` of `right`, or with `adds` gains that.
       With `in_lanes`, each of left's elements is the first of a run, which has one for each column. */
    void (*multiply)(const Scattered *left, const char *right, char *sums, int vectors, bool adds,
                     bool in_lanes);
} PanelLoops;

/* panels.c. NULL if the CPU can't run that instruction set. */
const PanelLoops *panel_loops(const char *instruction_set, bool is_double);

PyObject *py_contract(PyObject *module, PyObject *args);

#endif
