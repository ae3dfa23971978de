/* The real math that generated kernels inline: of_NAME_f32 on float, of_NAME_f64 on double.
 *
 * Everything is straight-line, so that a loop around it vectorises, and is built from correctly
 * rounded operations, so that it gives the same bits on every target and in every lane (the sign
 * and payload of a NaN aside). That needs -ffp-contract=off and rules out -ffast-math.
 *
 * The headers in primitives/ are written once and included once per type, with:
 *   real, word, signed_word   the floating type, and the integers of its width
 *   T(name)                   of_name_f32 or of_name_f64
 *   BUILTIN(name)             the compiler's builtin for the type
 *   BY_TYPE(f32, f64)         the argument for the type
 * Their literals carry an f suffix, which is exact in both types and never widens a float.
 *
 * A plug-in device's compiler gets these headers without their system includes. It defines
 * OF_DEVICE, and what the block under that name defines otherwise.
 */
#ifndef OPFORGE_PRIMITIVES_H
#define OPFORGE_PRIMITIVES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __FAST_MATH__
#error "opforge's primitives depend on IEEE rounding; compile without -ffast-math"
#endif

#ifndef OF_DEVICE
/* Without hardware fma little can be vectorised, so forced inlining would only slow the build. */
#if defined(__x86_64__) && !defined(__FMA__)
#define OF_HAS_VECTORS 0
#define OF_INLINE static inline
#else
#define OF_HAS_VECTORS 1
#define OF_INLINE static inline __attribute__((always_inline))
#endif
#define OF_OUT_OF_LINE static __attribute__((noinline, unused))
#define OF_CONSTANT static const
#define OF_MATH_f32(name) __builtin_##name##f
#define OF_MATH_f64(name) __builtin_##name
#define OF_HAS_DOUBLE
#endif

/* Goes before a loop whose outputs are each disjoint from its inputs or exactly one of them. */
#ifdef __clang__
#define OF_VECTORIZE _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed" /* x86's baseline has no vector fma */
#define OF_KEEP_ROLLED _Pragma("clang loop unroll(disable)")
#else
#define OF_VECTORIZE _Pragma("GCC ivdep")
#define OF_KEEP_ROLLED _Pragma("GCC unroll 1") /* GCC would unroll a short loop, not vectorise it */
#endif

/* The condition of a branch. Where its function is inlined in a loop that could be vectorised, as
   in a kernel with a signature, it is quicker to compute it everywhere. */
#ifdef OF_DEVICE
#define OF_UNLESS_VECTORISED(condition) (condition)
#else
#define OF_UNLESS_VECTORISED(condition) (OF_HAS_VECTORS || (condition))
#endif

/* A long function that such a branch calls. */
#if defined(OF_DEVICE) || !OF_HAS_VECTORS
#define OF_INLINE_IF_VECTORISED OF_OUT_OF_LINE
#else
#define OF_INLINE_IF_VECTORISED OF_INLINE
#endif

/* <immintrin.h> is slow to parse, so a file that calls no of_NAME_array_T can opt out. */
#if defined(__AVX512F__) && !defined(OF_NO_ARRAY_PRIMITIVES)
#include <immintrin.h>
#endif

#include "primitives/coefficients.h"

#define T(name) of_##name##_f32
#define BUILTIN(name) OF_MATH_f32(name)
#define BY_TYPE(f32, f64) f32
#include "primitives/instantiate.h"

#ifdef OF_HAS_DOUBLE
#define T(name) of_##name##_f64
#define BUILTIN(name) OF_MATH_f64(name)
#define BY_TYPE(f32, f64) f64
#include "primitives/instantiate.h"
#endif

#endif
