/* What opforge's primitives and its GPU schedule ask of a device, in OpenCL C. */
#pragma OPENCL FP_CONTRACT OFF
#ifdef OF_HAS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define int8_t char
#define int16_t short
#define int32_t int
#define int64_t long
#define uint8_t uchar
#define uint16_t ushort
#define uint32_t uint
#define uint64_t ulong
#define INT64_MIN LONG_MIN

#define OF_DEVICE
#define OF_INLINE static inline
#define OF_OUT_OF_LINE static __attribute__((noinline))
#define OF_CONSTANT static __constant

#define OF_DEFERS_WIDENING
#define OF_KERNEL __kernel void
#define OF_TABLE __global const long *of_table
#define OF_WORD(i) of_table[i]
#define OF_GLOBAL __global
#define OF_LOCAL __local
#define OF_SHARED __local
#define OF_THREAD ((int)get_local_id(0))
#define OF_THREADS ((int)get_local_size(0))
#define OF_BLOCK ((long)get_group_id(0))
#define OF_BLOCKS ((long)get_num_groups(0))
#define OF_BARRIER() of_cl_barrier() /* a spec may name a value `barrier` */
#define OF_WARP 0 /* OpenCL 1.2 has no shuffles */
#define OF_SHUFFLE(x, thread) (x)
#define OF_RAISE(flag) atomic_or(flag, 1)
#define OF_UNROLLED
#define OF_ROLLED

OF_INLINE void of_cl_barrier(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }

/* OpenCL's functions are overloaded, so arguments are converted here, as C would convert them. */
#define OF_MATH_f32(name) of_cl_##name##_f32
#define OF_MATH_f64(name) of_cl_##name##_f64
#define of_cl_inf_f32() INFINITY
#define of_cl_inf_f64() INFINITY
#define of_cl_nan_f32(payload) (0.0f / 0.0f) /* NAN is no constant expression in PoCL */
#define of_cl_nan_f64(payload) (0.0f / 0.0f)

#define OF_CL_MATH(suffix, type)                                                          \
    OF_INLINE type of_cl_fabs_##suffix(type x) { return fabs(x); }                        \
    OF_INLINE type of_cl_sqrt_##suffix(type x) { return sqrt(x); }                        \
    OF_INLINE type of_cl_floor_##suffix(type x) { return floor(x); }                      \
    OF_INLINE type of_cl_ceil_##suffix(type x) { return ceil(x); }                        \
    OF_INLINE type of_cl_trunc_##suffix(type x) { return trunc(x); }                      \
    OF_INLINE type of_cl_rint_##suffix(type x) { return rint(x); }                        \
    OF_INLINE type of_cl_fmod_##suffix(type x, type y) { return fmod(x, y); }             \
    OF_INLINE type of_cl_copysign_##suffix(type x, type y) { return copysign(x, y); }     \
    OF_INLINE type of_cl_fma_##suffix(type x, type y, type z) { return fma(x, y, z); }

OF_CL_MATH(f32, float)
#ifdef OF_HAS_DOUBLE
OF_CL_MATH(f64, double)
#endif

/* PoCL renames its functions by macro, which would change the names that are pasted above. */
#undef ceil
#undef copysign
#undef fabs
#undef floor
#undef fma
#undef fmod
#undef nan
#undef rint
#undef sqrt
#undef trunc

/* Keywords here, but ordinary names in C and in a spec. Our own code spells them with __. */
#define half of_cl_half
#define local of_cl_local
#define global of_cl_global
#define constant of_cl_constant
#define private of_cl_private
#define generic of_cl_generic
#define pipe of_cl_pipe
#define read_only of_cl_read_only
#define write_only of_cl_write_only
#define read_write of_cl_read_write
#undef kernel
#define kernel of_cl_kernel
