/* A few inputs, such as a huge angle, need a slow path. A loop computes a block without it, noting
 * which elements are rare, and then computes those again with it. */
#ifndef OPFORGE_SLOW_PATH_H
#define OPFORGE_SLOW_PATH_H

#include "integer.h"
#include "primitives.h"

typedef struct {
    bool enabled; /* a constant wherever it is read, so that each loop keeps only its own path */
    bool needed;
} of_slow_path;

OF_INLINE bool of_takes_slow_path(bool is_rare, of_slow_path *slow_path)
{
    slow_path->needed |= is_rare;
    return slow_path->enabled && is_rare;
}

/* For a slow path that can be vectorised, and that gives the usual bits for the usual inputs. */
OF_INLINE bool of_takes_vector_slow_path(bool is_rare, of_slow_path *slow_path)
{
    slow_path->needed |= is_rare;
    return slow_path->enabled && OF_UNLESS_VECTORISED(is_rare);
}

#define OF_DEFINE_ANGLE_WITH_SLOW_PATH(name, suffix, type)                                         \
    OF_INLINE type of_##name##_with_slow_path_##suffix(type x, of_slow_path *slow_path)            \
    {                                                                                              \
        slow_path->needed |= of_is_rare_angle_##suffix(x);                                         \
        return slow_path->enabled ? of_##name##_slow_##suffix(x) : of_##name##_##suffix(x);        \
    }

#define OF_DEFINE_BINARY_WITH_SLOW_PATH(name, rarity, takes, suffix, type)                         \
    OF_INLINE type of_##name##_with_slow_path_##suffix(type x, type y, of_slow_path *slow_path)    \
    {                                                                                              \
        bool slow = takes(of_is_rare_##rarity##_##suffix(x, y), slow_path);                        \
        return slow ? of_##name##_slow_##suffix(x, y) : of_##name##_##suffix(x, y);                \
    }

#define OF_DEFINE_REAL_WITH_SLOW_PATH(suffix, type)                                                \
    OF_DEFINE_ANGLE_WITH_SLOW_PATH(sin, suffix, type)                                              \
    OF_DEFINE_ANGLE_WITH_SLOW_PATH(cos, suffix, type)                                              \
    OF_DEFINE_ANGLE_WITH_SLOW_PATH(tan, suffix, type)                                              \
    OF_DEFINE_BINARY_WITH_SLOW_PATH(fmod, quotient, of_takes_slow_path, suffix, type)              \
    OF_DEFINE_BINARY_WITH_SLOW_PATH(pow, power, of_takes_vector_slow_path, suffix, type)

#define OF_DEFINE_INTEGER_WITH_SLOW_PATH(suffix, type)                                             \
    OF_DEFINE_BINARY_WITH_SLOW_PATH(floor_divide, quotient, of_takes_slow_path, suffix, type)      \
    OF_DEFINE_BINARY_WITH_SLOW_PATH(pow, power, of_takes_slow_path, suffix, type)

OF_DEFINE_REAL_WITH_SLOW_PATH(f32, float)
#ifdef OF_HAS_DOUBLE
OF_DEFINE_REAL_WITH_SLOW_PATH(f64, double)
#endif

OF_DEFINE_INTEGER_WITH_SLOW_PATH(i8, int8_t)
OF_DEFINE_INTEGER_WITH_SLOW_PATH(i16, int16_t)
OF_DEFINE_INTEGER_WITH_SLOW_PATH(i32, int32_t)
OF_DEFINE_INTEGER_WITH_SLOW_PATH(i64, int64_t)
OF_DEFINE_INTEGER_WITH_SLOW_PATH(u8, uint8_t)
OF_DEFINE_INTEGER_WITH_SLOW_PATH(u16, uint16_t)
OF_DEFINE_INTEGER_WITH_SLOW_PATH(u32, uint32_t)
OF_DEFINE_INTEGER_WITH_SLOW_PATH(u64, uint64_t)

#endif
