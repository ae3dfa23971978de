/* The loops of a contraction. panels.c includes this for each dtype and instruction set, with `REAL`,
 * `NAMED(name)`, `TARGET`, `VECTOR_BYTES`, `TILE_VECTORS` and `MULTIPLY_ADD(a, b, c)` defined. */

#define Vector NAMED(Vector)
#define LANES (VECTOR_BYTES / (int)sizeof(REAL))
#define SIDE (16 / (int)sizeof(REAL)) /* of the squares that are transposed */

typedef REAL Vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(REAL))));

/* `rows`, `vectors` and `in_lanes` are constants, so the sums stay in registers. */
TARGET ALWAYS_INLINE void NAMED(multiply_tile)(const Scattered *left, int first, int column,
                                               const char *right, char *sums, bool adds, int rows,
                                               int vectors, bool in_lanes)
{
    Vector total[TILE_ROWS][TILE_VECTORS];
    const char *starts[TILE_ROWS];
    UNROLLED for (int i = 0; i < rows; i++) {
        /* A spare row repeats the last one. */
        starts[i] = left->data + left->rows[Py_MIN(first + i, left->row_count - 1)];
        starts[i] += in_lanes ? column : 0;
        UNROLLED for (int j = 0; j < vectors; j++)
            total[i][j] = (Vector){0};
    }
    right += column;
    const Py_ssize_t *offset = left->columns, *end = offset + left->column_count;
    do {
        UNROLLED for (int i = 0; i < rows; i++) {
            const REAL *factor = (const REAL *)(starts[i] + *offset);
            UNROLLED for (int j = 0; j < vectors; j++) {
                Vector spread = in_lanes ? ((const Vector *)factor)[j] : *factor - (Vector){0};
                total[i][j] = MULTIPLY_ADD(spread, ((const Vector *)right)[j], total[i][j]);
            }
        }
        right += PANEL_BYTES;
    } while (++offset < end);
    UNROLLED for (int i = 0; i < rows; i++) {
        Vector *row = (Vector *)(sums + (first + i) * PANEL_BYTES + column);
        UNROLLED for (int j = 0; j < vectors; j++)
            row[j] = adds ? row[j] + total[i][j] : total[i][j];
    }
}

TARGET ALWAYS_INLINE void NAMED(multiply_rows)(const Scattered *left, int first, const char *right,
                                               char *sums, int vectors, bool adds, int rows,
                                               bool in_lanes)
{
    for (int column = 0; vectors > 0; vectors -= TILE_VECTORS, column += TILE_VECTORS * VECTOR_BYTES) {
        UNROLLED for (int width = 1; width <= TILE_VECTORS; width++)
            if (width == Py_MIN(vectors, TILE_VECTORS))
                NAMED(multiply_tile)(left, first, column, right, sums, adds, rows, width, in_lanes);
    }
}

TARGET static void NAMED(multiply)(const Scattered *left, const char *right, char *sums, int vectors,
                                   bool adds, bool in_lanes)
{
    int first = 0;
    for (; left->row_count - first > 2; first += TILE_ROWS) {
        if (in_lanes)
            NAMED(multiply_rows)(left, first, right, sums, vectors, adds, TILE_ROWS, true);
        else
            NAMED(multiply_rows)(left, first, right, sums, vectors, adds, TILE_ROWS, false);
    }
    for (; first < left->row_count; first++) {
        if (in_lanes)
            NAMED(multiply_rows)(left, first, right, sums, vectors, adds, 1, true);
        else
            NAMED(multiply_rows)(left, first, right, sums, vectors, adds, 1, false);
    }
}

/* `count` is a constant, unless the move adds. */
TARGET ALWAYS_INLINE void NAMED(move_items)(Move move, char *restrict outer, char *restrict inner,
                                            int count)
{
    if (move == MOVE_ADD) {
        for (int i = 0; i < count; i++)
            ((REAL *)outer)[i] += ((REAL *)inner)[i];
    } else {
        memcpy(move == MOVE_LOAD ? inner : outer, move == MOVE_LOAD ? outer : inner,
               (size_t)count * sizeof(REAL));
    }
}

/* Columns that lie side by side, in pieces of `piece`. The last piece may repeat some. */
TARGET ALWAYS_INLINE void NAMED(move_run)(Move move, const Scattered *matrix, char *data, char *panel,
                                          int length, int piece)
{
    int last = (length - piece) * (int)sizeof(REAL);
    for (int i = 0; i < matrix->row_count; i++, panel += PANEL_BYTES) {
        char *row = data + matrix->rows[i];
        for (int at = 0; at < last; at += piece * (int)sizeof(REAL))
            NAMED(move_items)(move, row + at, panel + at, piece);
        NAMED(move_items)(move, row + last, panel + last, piece);
    }
}

/* SIDE columns, anywhere. `is_square` marks where SIDE rows lie side by side. */
TARGET ALWAYS_INLINE void NAMED(move_band)(Move move, const Scattered *matrix, const bool *is_square,
                                           int first, char *panel)
{
    void (*transpose)(const char *, Py_ssize_t, char *, Py_ssize_t) =
        SIDE == 4 ? transpose_fours : transpose_twos;
    const Py_ssize_t *rows = matrix->rows;
    char *columns[SIDE];
    UNROLLED for (int j = 0; j < SIDE; j++)
        columns[j] = matrix->data + matrix->columns[first + j];
    for (int i = 0, count = matrix->row_count; i < count;) {
        Py_ssize_t row = rows[i];
        char *inner = panel + i * PANEL_BYTES;
        if (!is_square[i]) {
            UNROLLED for (int j = 0; j < SIDE; j++)
                NAMED(move_items)(move, columns[j] + row, inner + j * sizeof(REAL), 1);
            i++;
            continue;
        }
        REAL square[SIDE][SIDE];
        if (move != MOVE_LOAD)
            transpose(inner, PANEL_BYTES, (char *)square, sizeof *square);
        UNROLLED for (int j = 0; j < SIDE; j++)
            NAMED(move_items)(move, columns[j] + row, (char *)square[j], SIDE);
        if (move == MOVE_LOAD)
            transpose((char *)square, sizeof *square, inner, PANEL_BYTES);
        i += SIDE;
    }
}

TARGET ALWAYS_INLINE void NAMED(move)(Move move, const Scattered *matrix, char *panel)
{
    const Py_ssize_t *rows = matrix->rows, *columns = matrix->columns, size = sizeof(REAL);
    bool is_square[PANEL_DEPTH];
    for (int i = matrix->row_count, run = 0; i-- > 0;) {
        run = run && rows[i + 1] - rows[i] == size ? run + 1 : 1;
        is_square[i] = run >= SIDE;
    }
    for (int j = 0, length; j < matrix->column_count; j += length) {
        char *data = matrix->data + columns[j], *inner = panel + j * size;
        int left = matrix->column_count - j;
        for (length = 1; length < left && columns[j + length] - columns[j] == length * size;)
            length++;
        if (left < SIDE) {
            length = 1;
            NAMED(move_run)(move, matrix, data, inner, 1, 1);
        } else if (length < SIDE || (*is_square && length < LANES)) {
            length = SIDE;
            NAMED(move_band)(move, matrix, is_square, j, inner);
        } else if (move == MOVE_ADD) {
            NAMED(move_run)(move, matrix, data, inner, length, length);
        } else if (length >= LANES) {
            NAMED(move_run)(move, matrix, data, inner, length, LANES);
        } else {
            NAMED(move_run)(move, matrix, data, inner, length, SIDE);
        }
    }
}

TARGET static void NAMED(load)(const Scattered *matrix, char *panel)
{
    NAMED(move)(MOVE_LOAD, matrix, panel);
}

TARGET static void NAMED(store)(const Scattered *matrix, char *panel)
{
    NAMED(move)(MOVE_STORE, matrix, panel);
}

TARGET static void NAMED(add)(const Scattered *matrix, char *panel)
{
    NAMED(move)(MOVE_ADD, matrix, panel);
}

static const PanelLoops NAMED(loops) = {LANES, NAMED(load), NAMED(store), NAMED(add), NAMED(multiply)};

#undef Vector
#undef LANES
#undef SIDE
#undef REAL
#undef NAMED
#undef MULTIPLY_ADD
