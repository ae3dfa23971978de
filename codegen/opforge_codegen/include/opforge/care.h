/* A few inputs, such as a huge angle, need a slow path that can't be vectorised. A loop computes a
 * block without it, noting which elements are rare, and then computes those again with care. */
#ifndef OPFORGE_CARE_H
#define OPFORGE_CARE_H

#include "integer.h"
#include "primitives.h"

typedef struct {
    bool careful; /* a constant wherever it is read, so that each loop keeps only its own path */
    bool rare;
} of_care;

OF_INLINE bool of_needs_care(bool is_rare, of_care *care)
{
    care->rare |= is_rare;
    return care->careful && is_rare;
}

#define OF_DEFINE_ANGLE_WITH_CARE(name, suffix, type)                                      \
    OF_INLINE type of_##name##_with_care_##suffix(type x, of_care *care)                   \
    {                                                                                      \
        bool slow = of_needs_care(of_is_rare_angle_##suffix(x), care);                     \
        return slow ? of_##name##_careful_##suffix(x) : of_##name##_##suffix(x);           \
    }

#define OF_DEFINE_BINARY_WITH_CARE(name, rarity, suffix, type)                             \
    OF_INLINE type of_##name##_with_care_##suffix(type x, type y, of_care *care)           \
    {                                                                                      \
        bool slow = of_needs_care(of_is_rare_##rarity##_##suffix(x, y), care);             \
        return slow ? of_##name##_careful_##suffix(x, y) : of_##name##_##suffix(x, y);     \
    }

#define OF_DEFINE_REAL_WITH_CARE(suffix, type)                                             \
    OF_DEFINE_ANGLE_WITH_CARE(sin, suffix, type)                                           \
    OF_DEFINE_ANGLE_WITH_CARE(cos, suffix, type)                                           \
    OF_DEFINE_ANGLE_WITH_CARE(tan, suffix, type)                                           \
    OF_DEFINE_BINARY_WITH_CARE(fmod, quotient, suffix, type)                               \
    OF_DEFINE_BINARY_WITH_CARE(pow, power, suffix, type)

#define OF_DEFINE_INTEGER_WITH_CARE(suffix, type)                                          \
    OF_DEFINE_BINARY_WITH_CARE(floor_divide, quotient, suffix, type)                       \
    OF_DEFINE_BINARY_WITH_CARE(pow, power, suffix, type)

OF_DEFINE_REAL_WITH_CARE(f32, float)
#ifdef OF_HAS_DOUBLE
OF_DEFINE_REAL_WITH_CARE(f64, double)
#endif

OF_DEFINE_INTEGER_WITH_CARE(i8, int8_t)
OF_DEFINE_INTEGER_WITH_CARE(i16, int16_t)
OF_DEFINE_INTEGER_WITH_CARE(i32, int32_t)
OF_DEFINE_INTEGER_WITH_CARE(i64, int64_t)
OF_DEFINE_INTEGER_WITH_CARE(u8, uint8_t)
OF_DEFINE_INTEGER_WITH_CARE(u16, uint16_t)
OF_DEFINE_INTEGER_WITH_CARE(u32, uint32_t)
OF_DEFINE_INTEGER_WITH_CARE(u64, uint64_t)

#endif
