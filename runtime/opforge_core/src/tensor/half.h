/* float16 and bfloat16 to and from wider floats, rounded to nearest even, without branches. */
#ifndef OPFORGE_HALF_H
#define OPFORGE_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float half_to_float(uint16_t half)
{
    const uint32_t magnitude = half & 0x7fffu;
    const uint32_t rebias = magnitude >= 0x7c00u ? 255 - 31 : 127 - 15;
    const uint32_t normal = (magnitude << 13) + (rebias << 23);
    const uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-24f);
    return float_from_bits((magnitude < 0x400u ? subnormal : normal) | (half & 0x8000u) << 16);
}

static inline uint16_t float_to_half(float value)
{
    const uint32_t magnitude = float_bits(value) & 0x7fffffffu;
    const uint32_t odd = magnitude >> 13 & 1;
    const uint32_t normal = (magnitude - ((127u - 15) << 23) + 0xfffu + odd) >> 13;
    /* The floats above 0.5 are 2^-24 apart, as subnormal halves are: the addition rounds. */
    const uint32_t subnormal = float_bits(fabsf(value) + 0.5f) - float_bits(0.5f);
    uint32_t half = magnitude < float_bits(0x1p-14f) ? subnormal : normal;
    half = magnitude >= float_bits(0x1p16f) ? 0x7c00u : half;
    half = magnitude > float_bits(INFINITY) ? 0x7e00u : half;
    return (uint16_t)(half | (float_bits(value) >> 16 & 0x8000u));
}

/* Drops the `low` bits, rounding to odd: a second rounding, to at least two bits fewer, is then as
   good as a single one. */
static inline uint64_t rounded_to_odd(uint64_t bits, uint64_t low)
{
    return (bits | ((bits & low) + low)) & ~low;
}

/* Without these a double has 13 significant bits. A float holds them, unless they are too small or
   too large for either half precision. */
#define DOUBLE_LOW_BITS ((1ull << 40) - 1)

static inline float double_to_odd_float(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = rounded_to_odd(bits, DOUBLE_LOW_BITS);
    memcpy(&value, &bits, sizeof bits);
    return (float)value;
}

static inline uint16_t double_to_half(double value) { return float_to_half(double_to_odd_float(value)); }

/* A bfloat16 is the upper half of a float. */
static inline float bfloat_to_float(uint16_t bfloat) { return float_from_bits((uint32_t)bfloat << 16); }

static inline uint16_t float_to_bfloat(float value)
{
    const uint32_t bits = float_bits(value), rounded = bits + 0x7fffu + (bits >> 16 & 1);
    /* Rounding could carry a NaN to zero, and cutting could leave an infinity. */
    return (uint16_t)((value != value ? bits | 0x400000u : rounded) >> 16);
}

static inline uint16_t double_to_bfloat(double value)
{
    return float_to_bfloat(double_to_odd_float(value));
}

static inline uint16_t uint64_to_bfloat(uint64_t value)
{
    return double_to_bfloat((double)(value >> 53 ? rounded_to_odd(value, 0x7ff) : value));
}

static inline uint16_t int64_to_bfloat(int64_t value)
{
    return uint64_to_bfloat(value < 0 ? -(uint64_t)value : (uint64_t)value) | (value < 0) << 15;
}

#endif
