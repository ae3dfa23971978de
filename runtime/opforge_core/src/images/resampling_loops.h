/* The loops of resampling. resampling.c includes this for each dtype, with `ITEM` and `NAMED(name)`. */

/* The rows from `first` to `end` of one slab's result. `inner` and `taps` may be constants. */
ALWAYS_INLINE void NAMED(gather_rows)(const Resampling *job, const ITEM *restrict x, ITEM *restrict out,
                                      npy_intp first, npy_intp end, npy_intp inner, npy_intp taps)
{
    const int64_t *index = job->index;
    const ITEM *weight = job->weight;
    npy_intp count = job->count;
    for (npy_intp j = first; j < end; j++) {
        ITEM *row = out + j * inner;
        const ITEM *a = x + index[j] * inner;
        if (taps == 1) {
            for (npy_intp i = 0; i < inner; i++)
                row[i] = weight ? a[i] * weight[j] : a[i];
            continue;
        }
        const ITEM *b = x + index[count + j] * inner;
        for (npy_intp i = 0; i < inner; i++)
            row[i] = a[i] * weight[j] + b[i] * weight[count + j];
        for (npy_intp at = 2 * count + j; at < taps * count; at += count)
            for (npy_intp i = 0; i < inner; i++)
                row[i] += x[index[at] * inner + i] * weight[at];
    }
}

/* Its adjoint, which adds to `out`. */
ALWAYS_INLINE void NAMED(scatter_rows)(const Resampling *job, const ITEM *restrict x, ITEM *restrict out,
                                       npy_intp inner, npy_intp taps)
{
    const ITEM *weight = job->weight;
    for (npy_intp j = 0, count = job->count; j < count; j++) {
        for (npy_intp tap = 0; tap < taps; tap++) {
            ITEM *row = out + job->index[tap * count + j] * inner, factor = weight ? weight[tap * count + j] : 1;
            for (npy_intp i = 0; i < inner; i++)
                row[i] += x[j * inner + i] * factor;
        }
    }
}

/* An item is a row of the result; or for the adjoint a slab, since any of its rows may add to any. */
ALWAYS_INLINE void NAMED(resample_items)(const Resampling *job, npy_intp start, npy_intp end, npy_intp inner,
                                         npy_intp taps)
{
    npy_intp count = job->count, large = job->length * inner, small = count * inner;
    if (job->is_adjoint) {
        for (npy_intp slab = start; slab < end; slab++) {
            ITEM *out = memset((ITEM *)job->out + slab * large, 0, (size_t)large * sizeof(ITEM));
            NAMED(scatter_rows)(job, (const ITEM *)job->x + slab * small, out, inner, taps);
        }
        return;
    }
    for (npy_intp slab = start / count; slab * count < end; slab++)
        NAMED(gather_rows)(job, (const ITEM *)job->x + slab * large, (ITEM *)job->out + slab * small,
                           Py_MAX(start - slab * count, 0), Py_MIN(end - slab * count, count), inner, taps);
}

ALWAYS_INLINE void NAMED(resample_rows_of)(const Resampling *job, npy_intp start, npy_intp end, npy_intp inner)
{
    if (job->taps == 1)
        NAMED(resample_items)(job, start, end, inner, 1);
    else if (job->taps == 2)
        NAMED(resample_items)(job, start, end, inner, 2);
    else
        NAMED(resample_items)(job, start, end, inner, job->taps);
}

static void NAMED(resample)(const void *opaque, npy_intp start, npy_intp end, int Py_UNUSED(thread))
{
    const Resampling job = *(const Resampling *)opaque;
    if (job.inner == 1)
        NAMED(resample_rows_of)(&job, start, end, 1);
    else if (job.inner == COLOURS)
        NAMED(resample_rows_of)(&job, start, end, COLOURS);
    else
        NAMED(resample_rows_of)(&job, start, end, job.inner);
}

#undef ITEM
#undef NAMED
