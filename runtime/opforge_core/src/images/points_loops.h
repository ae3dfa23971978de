/* The loops of sampling at points. points.c includes this for each dtype, with `ITEM` and `NAMED(name)`. */

#define Point NAMED(Point)

/* The pixels around a point that lie in the image. */
typedef struct {
    int count;
    ITEM start; /* what the others add: 0, or NaN if the point has one */
    ITEM weights[MOST_CORNERS];
    npy_intp offsets[MOST_CORNERS];
} Point;

ALWAYS_INLINE void NAMED(find_corners)(const Sampling *job, const ITEM *position, int rank, Point *point)
{
    ITEM weights[MOST_CORNERS] = {1};
    npy_intp offsets[MOST_CORNERS] = {0}, pitch = job->inner;
    unsigned outside = 0; /* a bit for each corner */
    UNROLLED for (int k = 0; k < rank; k++) {
        npy_intp length = job->lengths[rank - 1 - k], low = -2;
        ITEM at = position[k], shares[2];
        if (at >= -1 && at <= (ITEM)length) {
            low = (npy_intp)at - (at < 0);
            shares[0] = (ITEM)(low + 1) - at;
            shares[1] = at - (ITEM)low;
        } else {
            shares[0] = shares[1] = at != at ? at : 0;
        }
        if (job->orders[k]) {
            shares[1] = job->orders[k] == 1;
            shares[0] = -shares[1];
        }
        unsigned half = 1u << k, all = (1u << half) - 1;
        outside = ((npy_uintp)low < (npy_uintp)length ? outside : all) |
                  ((npy_uintp)(low + 1) < (npy_uintp)length ? outside : all) << half;
        UNROLLED for (unsigned i = 0; i < half; i++) {
            weights[half + i] = weights[i] * shares[1];
            weights[i] *= shares[0];
            offsets[i] += low * pitch;
            offsets[half + i] = offsets[i] + pitch;
        }
        pitch *= length;
    }
    int count = 0;
    if (!outside) {
        UNROLLED for (; count < 1 << rank; count++) {
            point->weights[count] = weights[count];
            point->offsets[count] = offsets[count];
        }
    } else {
        point->start = *weights != *weights ? *weights : 0;
        UNROLLED for (int i = 0; i < 1 << rank; i++) {
            point->weights[count] = weights[i];
            point->offsets[count] = offsets[i];
            count += !(outside >> i & 1);
        }
    }
    point->count = count;
}

/* Some points of one plane of `inner` channels. The adjoint reads `values`, and adds to the plane. */
ALWAYS_INLINE void NAMED(visit)(const Point *points, npy_intp count, ITEM *restrict plane, ITEM *restrict values,
                                npy_intp inner, int rank, bool is_adjoint)
{
    for (const Point *point = points; point < points + count; point++, values += inner) {
        const Point *restrict p = point;
        if (is_adjoint) {
            for (int corner = 0; corner < p->count; corner++)
                for (npy_intp i = 0; i < inner; i++)
                    plane[p->offsets[corner] + i] += values[i] * p->weights[corner];
        } else if (p->count == 1 << rank) {
            for (npy_intp i = 0; i < inner; i++) {
                ITEM sum = plane[*p->offsets + i] * *p->weights;
                UNROLLED for (int corner = 1; corner < 1 << rank; corner++)
                    sum += plane[p->offsets[corner] + i] * p->weights[corner];
                values[i] = sum;
            }
        } else {
            for (npy_intp i = 0; i < inner; i++) {
                ITEM sum = p->start;
                for (int corner = 0; corner < p->count; corner++)
                    sum += plane[p->offsets[corner] + i] * p->weights[corner];
                values[i] = sum;
            }
        }
    }
}

ALWAYS_INLINE void NAMED(sample_chunk)(const Sampling *job, npy_intp image, npy_intp first, int rank)
{
    Point points[CHUNK];
    npy_intp count = Py_MIN(job->points - first, CHUNK), inner = job->inner;
    const ITEM *positions = (const ITEM *)job->positions + (image * job->points + first) * rank;
    for (npy_intp i = 0; i < count; i++)
        NAMED(find_corners)(job, positions + i * rank, rank, &points[i]);
    for (npy_intp at = image * job->planes; at < (image + 1) * job->planes; at++) {
        ITEM *plane = (ITEM *)job->image + at * job->places * inner;
        ITEM *values = (ITEM *)job->values + (at * job->points + first) * inner;
        if (inner == 1 && !job->is_adjoint)
            NAMED(visit)(points, count, plane, values, 1, rank, false);
        else if (inner == 1)
            NAMED(visit)(points, count, plane, values, 1, rank, true);
        else if (inner == COLOURS)
            NAMED(visit)(points, count, plane, values, COLOURS, rank, job->is_adjoint);
        else
            NAMED(visit)(points, count, plane, values, inner, rank, job->is_adjoint);
    }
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

#undef Point
#undef ITEM
#undef NAMED
