/* float16 and bfloat16, held as their bits. Narrowing rounds to nearest even. */

OF_INLINE float of_bf16_to_f32(uint16_t x) { return of_from_bits_f32((uint32_t)x << 16); }

#ifndef OF_CONVERTS_HALVES /* a prelude may have the hardware's own forms of these three */
OF_INLINE uint16_t of_f32_to_bf16(float x)
{
    const uint32_t bits = of_to_bits_f32(x);
    return (uint16_t)((x == x ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000) >> 16);
}

OF_INLINE float of_f16_to_f32(uint16_t x)
{
    const uint32_t size = x & 0x7fff, sign = (uint32_t)(x & 0x8000) << 16;
    if (size < 0x400)
        return of_from_bits_f32(sign | of_to_bits_f32((float)size * 0x1p-24f));
    return of_from_bits_f32(sign | ((size << 13) + (size < 0x7c00 ? 0x38000000 : 0x70000000)));
}

OF_INLINE uint16_t of_f32_to_f16(float x)
{
    const float size = of_abs_f32(x);
    const uint32_t bits = of_to_bits_f32(size), sign = of_to_bits_f32(x) >> 16 & 0x8000;
    if (size < 0x1p-14f)
        return (uint16_t)(sign | (uint32_t)of_rint_f32(size * 0x1p24f));
    if (size < 0x1p16f)
        return (uint16_t)(sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13);
    return (uint16_t)(sign | (x == x ? 0x7c00 : 0x7e00));
}
#endif

/* An inexact float with its last bit set rounds to half precision as the exact number would. */
OF_INLINE float of_to_odd_f32(float nearest, bool is_too_small, bool is_too_large)
{
    const uint32_t bits = of_to_bits_f32(nearest);
    return bits & 1 ? nearest : of_from_bits_f32(bits + is_too_small - is_too_large);
}

OF_INLINE float of_u64_to_odd_f32(uint64_t n)
{
    const float nearest = (float)n;
    if (nearest == 0x1p64f)
        return nearest;
    return of_to_odd_f32(nearest, (uint64_t)nearest < n, (uint64_t)nearest > n);
}

OF_INLINE float of_i64_to_odd_f32(int64_t n)
{
    return n < 0 ? -of_u64_to_odd_f32(-(uint64_t)n) : of_u64_to_odd_f32((uint64_t)n);
}

#ifdef OF_HAS_DOUBLE
OF_INLINE float of_f64_to_odd_f32(double x)
{
    const double size = of_abs_f32((float)x);
    return of_to_odd_f32((float)x, size < of_abs_f64(x), size > of_abs_f64(x));
}
#endif
