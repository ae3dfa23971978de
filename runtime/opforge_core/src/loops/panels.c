/* The loops of a contraction, for each dtype and instruction set. */
#include "loops/contraction.h"
#include "loops/transpose.h"

#define UNROLLED _Pragma("GCC unroll 8")

typedef enum { MOVE_LOAD, MOVE_STORE, MOVE_ADD } Move;

/* A tile's sums take three quarters of the vector registers. */
#define TARGET
#define VECTOR_BYTES 16
#ifdef __aarch64__
#define TILE_VECTORS 4
#else
#define TILE_VECTORS 2
#endif
#define REAL float
#define NAMED(name) name##_f32_baseline
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#include "loops/panel_loops.h"
#define REAL double
#define NAMED(name) name##_f64_baseline
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#include "loops/panel_loops.h"
#undef TARGET
#undef VECTOR_BYTES
#undef TILE_VECTORS

#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma")))
#define VECTOR_BYTES 32
#define TILE_VECTORS 2
#define REAL float
#define NAMED(name) name##_f32_avx2
#define MULTIPLY_ADD _mm256_fmadd_ps
#include "loops/panel_loops.h"
#define REAL double
#define NAMED(name) name##_f64_avx2
#define MULTIPLY_ADD _mm256_fmadd_pd
#include "loops/panel_loops.h"
#undef TARGET
#undef VECTOR_BYTES
#undef TILE_VECTORS

#define TARGET __attribute__((target("avx512f,avx512vl,fma")))
#define VECTOR_BYTES 64
#define TILE_VECTORS 4
#define REAL float
#define NAMED(name) name##_f32_avx512
#define MULTIPLY_ADD _mm512_fmadd_ps
#include "loops/panel_loops.h"
#define REAL double
#define NAMED(name) name##_f64_avx512
#define MULTIPLY_ADD _mm512_fmadd_pd
#include "loops/panel_loops.h"
#endif

const PanelLoops *panel_loops(const char *instruction_set, bool is_double)
{
#ifdef __x86_64__
#define REFUSE_UNLESS_RUN(name, runs)               \
    if (!strcmp(instruction_set, name) && !(runs)) \
        return NULL;
    EACH_X86_64_INSTRUCTION_SET(REFUSE_UNLESS_RUN)
    if (!strcmp(instruction_set, "avx512"))
        return is_double ? &loops_f64_avx512 : &loops_f32_avx512;
    if (!strcmp(instruction_set, "avx2"))
        return is_double ? &loops_f64_avx2 : &loops_f32_avx2;
#endif
    if (!strcmp(instruction_set, "baseline"))
        return is_double ? &loops_f64_baseline : &loops_f32_baseline;
    return NULL;
}
