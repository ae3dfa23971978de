/* The loops of pooling. pooling.c includes this for each dtype, with `ITEM`, `MARK` (an integer of its
 * size) and `NAMED(name)` defined, and `IS_FLOATING` for the means. Every CPU has vectors of this
 * width, so the results are the same on all. */

#define Vector NAMED(Vector)
#define Marks NAMED(Marks)
#define WIDTH (16 / (int)sizeof(ITEM))

typedef ITEM Vector __attribute__((vector_size(16), aligned(sizeof(ITEM))));
typedef MARK Marks __attribute__((vector_size(16)));

ALWAYS_INLINE Vector NAMED(load)(const ITEM *x, npy_intp step)
{
    if (step == 1)
        return *(const Vector *)x;
    if (sizeof(ITEM) == 4 && __builtin_constant_p(step) && step == 2) { /* it reads nothing past the last */
        Vector low = *(const Vector *)x, high = *(const Vector *)(x + WIDTH - 1);
        return EVERY_OTHER(low, high);
    }
    return STRIDED(x, step);
}

ALWAYS_INLINE void NAMED(store)(ITEM *out, npy_intp step, Vector value)
{
    if (step == 1)
        *(Vector *)out = value;
    else
        UNROLLED for (int i = 0; i < WIDTH; i++)
            out[i * step] = value[i];
}

/* Runs `GROUP(lane, vectors, step)` over a span of WIDTH or more lanes. The last group may repeat some. */
#define FOR_GROUPS_AT(step, GROUP)                                                        \
    do {                                                                                  \
        npy_intp lane = 0;                                                                \
        for (; lane + GROUP_VECTORS * WIDTH <= span.lanes; lane += GROUP_VECTORS * WIDTH) \
            GROUP(lane, GROUP_VECTORS, step);                                             \
        for (; lane < span.lanes; lane += WIDTH)                                          \
            GROUP(Py_MIN(lane, span.lanes - WIDTH), 1, step);                             \
    } while (0)
#define FOR_GROUPS(GROUP)                    \
    do {                                     \
        if (span.step == 1)                  \
            FOR_GROUPS_AT(1, GROUP);         \
        else if (span.step == 2)             \
            FOR_GROUPS_AT(2, GROUP);         \
        else                                 \
            FOR_GROUPS_AT(span.step, GROUP); \
    } while (0)

/* With a `step` of 0, it takes a single lane. */
ALWAYS_INLINE void NAMED(peak_group)(const Span *span, npy_intp lane, int vectors, npy_intp step)
{
    const ITEM *x = (const ITEM *)span->x + lane * span->step;
    Vector best[GROUP_VECTORS];
    Marks where[GROUP_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        best[v] = NAMED(load)(x + *span->lines * span->inner + v * WIDTH * step, step);
        where[v] = (Marks){0} + (MARK)*span->lines;
    }
    for (npy_intp line = 0; line < span->line_count; line++) {
        for (npy_intp tap = !line; tap < span->taps; tap++) {
            npy_intp place = span->lines[line] + tap * span->gap;
            UNROLLED for (int v = 0; v < vectors; v++) {
                Vector value = NAMED(load)(x + place * span->inner + v * WIDTH * step, step);
                Marks wins = (Marks)(value > best[v]) | (Marks)IS_NAN(value);
                best[v] = (Vector)((wins & (Marks)value) | (~wins & (Marks)best[v]));
                where[v] = (wins & (MARK)place) | (~wins & where[v]);
            }
        }
    }
    npy_intp out_step = span->out_step, first = span->first + lane * span->place_step;
    ITEM *out = (ITEM *)span->out + lane * out_step;
    int64_t *places = span->places + lane * out_step;
    if (!step && span->lanes < WIDTH) {
        *out = best[0][0];
        *places = first + where[0][0];
        return;
    }
    Marks apart = {0};
    UNROLLED for (int i = 0; i < WIDTH; i++)
        apart[i] = (MARK)(i * span->place_step);
    UNROLLED for (int v = 0; v < vectors; v++) {
        typedef int64_t Places __attribute__((vector_size(8 * WIDTH)));
        Marks own = where[v] + apart + (MARK)(first + v * WIDTH * span->place_step);
        Places wide = __builtin_convertvector(own, Places);
        NAMED(store)(out + v * WIDTH * out_step, out_step, best[v]);
        if (out_step == 1)
            memcpy(places + v * WIDTH, &wide, sizeof wide);
        else
            UNROLLED for (int i = 0; i < WIDTH; i++)
                places[(v * WIDTH + i) * out_step] = own[i];
    }
}

/* A new peak is rare in a long window, so a branch is quicker there than a selection. */
static void NAMED(long_peak)(const Span *span, npy_intp lane)
{
    const ITEM *x = (const ITEM *)span->x + lane * span->step;
    npy_intp where = *span->lines, inner = span->inner, gap = span->gap;
    ITEM best = x[where * inner];
    for (npy_intp line = 0; line < span->line_count; line++) {
        npy_intp place = span->lines[line], end = place + span->taps * gap;
        for (; place < end; place += gap) {
            ITEM value = x[place * inner];
            if (__builtin_expect_with_probability(!(value <= best), 0, 0.999) && (value > best || IS_NAN(value))) {
                best = value;
                where = place;
            }
        }
    }
    ((ITEM *)span->out)[lane * span->out_step] = best;
    span->places[lane * span->out_step] = span->first + lane * span->place_step + where;
}

static void NAMED(peaks)(const Span *given)
{
    const Span span = *given;
#define PEAK_GROUP(lane, vectors, step) NAMED(peak_group)(&span, lane, vectors, step)
    bool is_long = span.lanes < WIDTH && span.line_count * span.taps > LONG_WINDOW;
    if (is_long || span.is_vast)
        for (npy_intp lane = 0; lane < span.lanes; lane++)
            NAMED(long_peak)(given, lane);
    else if (span.lanes < WIDTH)
        for (npy_intp lane = 0; lane < span.lanes; lane++)
            PEAK_GROUP(lane, 1, 0);
    else
        FOR_GROUPS(PEAK_GROUP);
}

#if IS_FLOATING
ALWAYS_INLINE void NAMED(sum_group)(const Span *span, npy_intp lane, int vectors, npy_intp step)
{
    const ITEM *x = (const ITEM *)span->x + lane * span->step;
    Vector total[GROUP_VECTORS] = {0};
    for (npy_intp line = 0; line < span->line_count; line++)
        for (npy_intp tap = 0; tap < span->taps; tap++)
            UNROLLED for (int v = 0; v < vectors; v++)
                total[v] += NAMED(load)(x + (span->lines[line] + tap) * span->inner + v * WIDTH * step, step);
    ITEM *out = (ITEM *)span->out + lane * span->out_step;
    if (!step && span->lanes < WIDTH)
        *out = total[0][0] / (ITEM)span->divisor;
    else
        UNROLLED for (int v = 0; v < vectors; v++)
            NAMED(store)(out + v * WIDTH * span->out_step, span->out_step, total[v] / (ITEM)span->divisor);
}

/* Too few channels fill no vector. But a line holds all of them in turn, and so do three vectors. */
static void NAMED(sum_along_lines)(const Span *span)
{
    enum { VECTORS = 6, ITEMS = VECTORS * WIDTH };
    npy_intp length = span->taps * span->inner;
    Vector total[VECTORS] = {0};
    ITEM rest[ITEMS] = {0};
    for (npy_intp line = 0; line < span->line_count; line++) {
        const ITEM *x = (const ITEM *)span->x + span->lines[line] * span->inner;
        npy_intp done = 0;
        for (; done + ITEMS <= length; done += ITEMS)
            UNROLLED for (int v = 0; v < VECTORS; v++)
                total[v] += *(const Vector *)(x + done + v * WIDTH);
        for (npy_intp i = 0; i < length - done; i++)
            rest[i] += x[done + i];
    }
    UNROLLED for (int v = 0; v < VECTORS / 2; v++)
        ((Vector *)rest)[v] = (total[v] + ((Vector *)rest)[v]) + (total[v + 3] + ((Vector *)rest)[v + 3]);
    for (npy_intp channel = 0; channel < span->inner; channel++) {
        ITEM sum = 0;
        for (npy_intp i = channel; i < ITEMS / 2; i += span->inner)
            sum += rest[i];
        ((ITEM *)span->out)[channel] = sum / (ITEM)span->divisor;
    }
}

static void NAMED(means)(const Span *given);

/* A long window is summed pairwise. */
static void NAMED(means_of_halves)(const Span *span)
{
    for (npy_intp lane = 0; lane < span->lanes; lane += HALVED_LANES) {
        ITEM sums[2][HALVED_LANES];
        for (int half = 0; half < 2; half++) {
            Span part = *span;
            npy_intp *count = span->line_count > 1 ? &part.line_count : &part.taps, skipped = half * (*count / 2);
            *count = half ? *count - skipped : *count / 2;
            part.lines += span->line_count > 1 ? skipped : 0;
            part.x = (ITEM *)span->x + lane * span->step + (span->line_count > 1 ? 0 : skipped * span->inner);
            part.lanes = Py_MIN(span->lanes - lane, HALVED_LANES);
            part.out = sums[half];
            part.out_step = part.divisor = 1;
            NAMED(means)(&part);
        }
        ITEM *out = (ITEM *)span->out + lane * span->out_step;
        for (npy_intp i = 0; i < Py_MIN(span->lanes - lane, HALVED_LANES); i++)
            out[i * span->out_step] = (sums[0][i] + sums[1][i]) / (ITEM)span->divisor;
    }
}

static void NAMED(means)(const Span *given)
{
    const Span span = *given;
#define SUM_GROUP(lane, vectors, step) NAMED(sum_group)(&span, lane, vectors, step)
    bool is_along = !span.place_step && span.inner < WIDTH && span.taps * span.inner >= 6 * WIDTH;
    if (span.line_count * span.taps > (is_along ? 3 * WIDTH * MOST_ADDED / span.inner : MOST_ADDED))
        NAMED(means_of_halves)(given);
    else if (is_along)
        NAMED(sum_along_lines)(given);
    else if (span.lanes < WIDTH)
        for (npy_intp lane = 0; lane < span.lanes; lane++)
            SUM_GROUP(lane, 1, 0);
    else
        FOR_GROUPS(SUM_GROUP);
}

/* The adjoint of the means: it reads `out`, and adds to `x`. */
static void NAMED(spread)(const Span *given)
{
    const Span span = *given;
    for (npy_intp lane = 0; lane < span.lanes; lane += HALVED_LANES) {
        npy_intp lanes = Py_MIN(span.lanes - lane, HALVED_LANES);
        ITEM shares[HALVED_LANES];
        for (npy_intp i = 0; i < lanes; i++)
            shares[i] = ((const ITEM *)span.out)[(lane + i) * span.out_step] / (ITEM)span.divisor;
        for (npy_intp line = 0; line < span.line_count; line++) {
            ITEM *x = (ITEM *)span.x + lane * span.step + span.lines[line] * span.inner;
            if (span.taps > lanes && lanes < WIDTH)
                for (npy_intp i = 0; i < lanes; i++)
                    for (npy_intp tap = 0; tap < span.taps; tap++)
                        x[i * span.step + tap * span.inner] += shares[i];
            else
                for (npy_intp tap = 0; tap < span.taps; tap++)
                    for (npy_intp i = 0; i < lanes; i++)
                        x[i * span.step + tap * span.inner] += shares[i];
        }
    }
}
#endif

#undef Vector
#undef Marks
#undef WIDTH
#undef ITEM
#undef MARK
#undef NAMED
