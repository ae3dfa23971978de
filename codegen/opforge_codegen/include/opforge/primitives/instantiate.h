/* Defines every primitive for one type, and leaves no short macro behind. */

#define real BY_TYPE(float, double)
#define word BY_TYPE(uint32_t, uint64_t)
#define signed_word BY_TYPE(int32_t, int64_t)

#include "bits.h"
#include "scale.h"

#include "atan2.h"
#include "exp.h"
#include "fmod.h"
#include "hypot.h"
#include "log.h"
#include "trig.h"

#include "doubled.h"
#include "hyperbolic.h"
#include "inverse_hyperbolic.h"
#include "inverse_trig.h"
#include "pow.h"

#ifndef OF_NO_ARRAY_PRIMITIVES
#ifdef __AVX512F__
#include "log_array_avx512.h"
#else
#include "log_array.h"
#endif
#endif

#undef real
#undef word
#undef signed_word
#undef T
#undef BUILTIN
#undef BY_TYPE
