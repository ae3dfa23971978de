/* A compiler vectorises only an innermost loop. So a kernel that has a loop of its own takes each
 * step for a whole group of elements, whose variables are small arrays, until none is running. */
#ifndef OPFORGE_GROUPS_H
#define OPFORGE_GROUPS_H

#include "integer.h"
#include "operands.h"

enum { OF_GROUP = 32 }; /* several vectors, so that one's latency hides behind the others */

#define OF_EACH_LANE OF_VECTORIZE OF_KEEP_ROLLED for (int lane = 0; lane < OF_GROUP; lane++)

#define OF_DEFINE_GROUP(dtype, held, read, write)                                                  \
    typedef struct {                                                                               \
        _Alignas(32) held lanes[OF_GROUP];                                                         \
    } of_group_##dtype;                                                                            \
    OF_INLINE of_##dtype of_lane_##dtype(const of_group_##dtype *group, int lane)                  \
    {                                                                                              \
        const held x = group->lanes[lane];                                                         \
        return read;                                                                               \
    }                                                                                              \
    OF_INLINE void of_set_lane_##dtype(of_group_##dtype *group, int lane, of_##dtype x)            \
    {                                                                                              \
        group->lanes[lane] = write;                                                                \
    }
#define OF_DEFINE_PLAIN_GROUP(with, name, dtype) OF_DEFINE_GROUP(dtype, of_##dtype, x, x)

#define OF_DEFINE_GROUP_OF_PAIRS(dtype, part, first, second)                                       \
    typedef struct {                                                                               \
        _Alignas(32) part first[OF_GROUP], second[OF_GROUP];                                       \
    } of_group_##dtype;                                                                            \
    OF_INLINE of_##dtype of_lane_##dtype(const of_group_##dtype *group, int lane)                  \
    {                                                                                              \
        return (of_##dtype){group->first[lane], group->second[lane]};                              \
    }                                                                                              \
    OF_INLINE void of_set_lane_##dtype(of_group_##dtype *group, int lane, of_##dtype x)            \
    {                                                                                              \
        group->first[lane] = x.first;                                                              \
        group->second[lane] = x.second;                                                            \
    }

/* A bool is as wide as a float, so that its mask needs no widening. */
OF_DEFINE_GROUP(b, uint32_t, x != 0, of_select_u32(x, 1, 0))
OF_EACH(OF_DEFINE_PLAIN_GROUP, , unused, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64)
OF_DEFINE_GROUP_OF_PAIRS(c64, float, re, im)
OF_DEFINE_GROUP_OF_PAIRS(c128, double, re, im)
OF_DEFINE_GROUP_OF_PAIRS(f32x2, float, hi, lo)
OF_DEFINE_GROUP_OF_PAIRS(f64x2, double, hi, lo)

OF_INLINE bool of_any_lane(const of_group_b *group)
{
    uint32_t any = 0;
    OF_EACH_LANE any |= group->lanes[lane];
    return any != 0;
}

#endif
