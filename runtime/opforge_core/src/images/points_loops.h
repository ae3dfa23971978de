/* The loops of sampling at points. points.c includes this for each dtype, with `ITEM` and `NAMED(name)`. */

#define Inner NAMED(Inner)
#define Outer NAMED(Outer)

/* A point whose corners all lie in the image. Those come first, in loops with no branches. */
typedef struct {
    npy_intp number, offset; /* the offset is the first corner's */
    ITEM weights[MOST_CORNERS];
} Inner;

/* Any other, with the corners that it has. */
typedef struct {
    int count;
    ITEM start; /* what the others add: 0, or NaN if the point has one */
    ITEM weights[MOST_CORNERS];
    npy_intp offsets[MOST_CORNERS];
} Outer;

/* Doubles the corners, by those that lie further along coordinate k. */
ALWAYS_INLINE void NAMED(share_between)(ITEM *weights, int k, int order, ITEM before, ITEM after)
{
    if (order) {
        after = order == 1;
        before = -after;
    }
    UNROLLED for (int i = 0, half = 1 << k; i < half; i++) {
        weights[half + i] = weights[i] * after;
        weights[i] *= before;
    }
}

ALWAYS_INLINE bool NAMED(is_inner)(const Sampling *job, const ITEM *position, int rank)
{
    bool is_inner = true;
    UNROLLED for (int k = 0; k < rank; k++)
        is_inner &= (position[k] >= 0) & ((double)position[k] < job->last[k]);
    return is_inner;
}

ALWAYS_INLINE void NAMED(place_inner)(const Sampling *job, const ITEM *position, int rank, Inner *point)
{
    ITEM weights[MOST_CORNERS];
    npy_intp offset = 0;
    *weights = 1;
    UNROLLED for (int k = 0; k < rank; k++) {
        npy_intp low = (npy_intp)position[k];
        ITEM past = position[k] - (ITEM)low;
        NAMED(share_between)(weights, k, job->orders[k], 1 - past, past);
        offset += low * job->corners[1 << k];
    }
    point->offset = offset;
    UNROLLED for (int i = 0, corners = 1 << rank; i < corners; i++)
        point->weights[i] = weights[i];
}

static void NAMED(place_outer)(const Sampling *job, const ITEM *position, Outer *point)
{
    ITEM weights[MOST_CORNERS] = {1};
    npy_intp offset = 0;
    unsigned lacks_low = 0, lacks_high = 0; /* a bit for each coordinate */
    for (int k = 0; k < MOST_RANK && k < job->rank; k++) {
        ITEM at = position[k], before = at != at ? at : 0, after = before;
        npy_intp low = -2, length = job->lengths[job->rank - 1 - k];
        if (at >= -1 && (double)at < (double)length) {
            low = at < 0 ? -1 : (npy_intp)at;
            after = at - (ITEM)low;
            before = at < 0 ? -at : 1 - after;
        }
        NAMED(share_between)(weights, k, job->orders[k], before, after);
        offset += low * job->corners[1 << k];
        lacks_low |= (unsigned)(low < 0) << k;
        lacks_high |= (unsigned)(low < -1 || low + 1 >= length) << k;
    }
    point->start = *weights != *weights ? *weights : 0;
    point->count = 0;
    for (unsigned i = 0; i < 1u << job->rank; i++) {
        point->weights[point->count] = weights[i];
        point->offsets[point->count] = offset + job->corners[i];
        point->count += !((i & lacks_high) | (~i & lacks_low));
    }
}

/* In one plane of `inner` channels. The adjoint reads `values`, and adds to the plane. */
ALWAYS_INLINE void NAMED(visit_inner)(const Sampling *job, const Inner *points, int count, ITEM *restrict plane,
                                      ITEM *restrict values, npy_intp inner, int rank)
{
    for (const Inner *point = points; job->is_adjoint && point < points + count; point++)
        UNROLLED for (int corner = 0, corners = 1 << rank; corner < corners; corner++)
            for (npy_intp i = 0; i < inner; i++)
                plane[point->offset + job->corners[corner] + i] +=
                    values[point->number * inner + i] * point->weights[corner];
    for (const Inner *point = points; !job->is_adjoint && point < points + count; point++) {
        for (npy_intp i = 0; i < inner; i++) {
            const ITEM *first = plane + point->offset + i;
            ITEM sum = *first * *point->weights;
            UNROLLED for (int corner = 1, corners = 1 << rank; corner < corners; corner++)
                sum += first[job->corners[corner]] * point->weights[corner];
            values[inner > MOST_APART ? point->number * inner + i : i * job->points + point->number] = sum;
        }
    }
}

/* In every plane of one image. */
static void NAMED(visit_outer)(const Sampling *job, const ITEM *position, ITEM *pixels, ITEM *values)
{
    Outer point;
    NAMED(place_outer)(job, position, &point);
    npy_intp channels = job->planes * job->inner;
    npy_intp pixel_step = job->inner > 1 ? 1 : job->places, value_step = job->point_step > 1 ? 1 : job->points;
    for (npy_intp i = 0; !job->is_adjoint && i < channels; i++)
        values[i * value_step] = point.start;
    for (int corner = 0; corner < point.count; corner++) {
        ITEM *pixel = pixels + point.offsets[corner], weight = point.weights[corner];
        for (npy_intp i = 0; job->is_adjoint && i < channels; i++)
            pixel[i * pixel_step] += values[i * value_step] * weight;
        for (npy_intp i = 0; !job->is_adjoint && i < channels; i++)
            values[i * value_step] += pixel[i * pixel_step] * weight;
    }
}

ALWAYS_INLINE void NAMED(sample_chunk)(const Sampling *job, npy_intp image, npy_intp first, int rank)
{
    Inner points[CHUNK];
    npy_intp outer[CHUNK], inner = job->inner, channels = job->planes * inner;
    const ITEM *positions = (const ITEM *)job->positions + image * job->points * rank;
    ITEM *pixels = (ITEM *)job->image + image * job->places * channels;
    ITEM *values = (ITEM *)job->values + image * job->points * channels;
    int count = 0, outer_count = 0;
    for (npy_intp number = first; number < Py_MIN(first + CHUNK, job->points); number++) {
        bool is_inner = NAMED(is_inner)(job, positions + number * rank, rank);
        points[count].number = outer[outer_count] = number;
        count += is_inner;
        outer_count += !is_inner;
    }
    for (int i = 0; i < count; i++)
        NAMED(place_inner)(job, positions + points[i].number * rank, rank, &points[i]);
    if (inner == 1)
        for (npy_intp at = 0; at < channels; at++)
            NAMED(visit_inner)(job, points, count, pixels + at * job->places, values + at * job->points, 1, rank);
    else if (inner == COLOURS)
        NAMED(visit_inner)(job, points, count, pixels, values, COLOURS, rank);
    else
        NAMED(visit_inner)(job, points, count, pixels, values, inner, rank);
    for (int i = 0; i < outer_count; i++)
        NAMED(visit_outer)(job, positions + outer[i] * rank, pixels, values + outer[i] * job->point_step);
}

static void NAMED(sample)(const void *opaque, npy_intp start, npy_intp end, int Py_UNUSED(thread))
{
    const Sampling job = *(const Sampling *)opaque;
    for (npy_intp chunk = start * job.chunks_per_item; chunk < end * job.chunks_per_item; chunk++) {
        if (job.rank == 2)
            NAMED(sample_chunk)(&job, chunk / job.chunks, chunk % job.chunks * CHUNK, 2);
        else
            NAMED(sample_chunk)(&job, chunk / job.chunks, chunk % job.chunks * CHUNK, 3);
    }
}

#undef Inner
#undef Outer
#undef ITEM
#undef NAMED
