/* What opforge's primitives and its GPU schedule ask of a device, in CUDA C++. */
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
#define INT64_MIN (-0x7fffffffffffffffLL - 1)

#define OF_DEVICE
#define OF_HAS_DOUBLE
#define OF_NO_ARRAY_PRIMITIVES
#define OF_INLINE static __device__ __forceinline__
#define OF_OUT_OF_LINE static __device__ __noinline__
#define OF_CONSTANT static __device__ constexpr

#define OF_MATH_f32(name) OF_CUDA_##name(f, float)
#define OF_MATH_f64(name) OF_CUDA_##name(, double)
#define OF_CUDA_fabs(suffix, type) ::fabs##suffix
#define OF_CUDA_sqrt(suffix, type) ::sqrt##suffix
#define OF_CUDA_floor(suffix, type) ::floor##suffix
#define OF_CUDA_ceil(suffix, type) ::ceil##suffix
#define OF_CUDA_trunc(suffix, type) ::trunc##suffix
#define OF_CUDA_rint(suffix, type) ::rint##suffix
#define OF_CUDA_fmod(suffix, type) ::fmod##suffix
#define OF_CUDA_copysign(suffix, type) ::copysign##suffix
#define OF_CUDA_fma(suffix, type) ::fma##suffix
#define OF_CUDA_inf(suffix, type) of_cuda_inf_##type
#define OF_CUDA_nan(suffix, type) of_cuda_nan_##type
#define of_cuda_inf_float() __builtin_bit_cast(float, 0x7f800000u)
#define of_cuda_inf_double() __builtin_bit_cast(double, 0x7ff0000000000000ull)
#define of_cuda_nan_float(payload) __builtin_bit_cast(float, 0x7fc00000u)
#define of_cuda_nan_double(payload) __builtin_bit_cast(double, 0x7ff8000000000000ull)

#if __CUDA_ARCH__ >= 800
#define OF_CONVERTS_HALVES
OF_INLINE float of_f16_to_f32(uint16_t x)
{
    float y;
    asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
    return y;
}

OF_INLINE uint16_t of_f32_to_f16(float x)
{
    uint16_t y;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
}

OF_INLINE uint16_t of_f32_to_bf16(float x)
{
    uint16_t y;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
}
#endif

/* A table's first words are a parameter, as backend.py packs it. Few tables have more. */
#define OF_NEAR_WORDS 127
struct of_cuda_table {
    int64_t near[OF_NEAR_WORDS];
    const int64_t *whole;
};

OF_INLINE int64_t of_cuda_word(const of_cuda_table &table, int i)
{
    return i < OF_NEAR_WORDS ? table.near[i] : table.whole[i];
}

#define OF_DEFERS_WIDENING
/* Without the 1, ptxas spills a few registers to fit another block. */
#define OF_KERNEL extern "C" __global__ void __launch_bounds__(OF_MOST_THREADS, 1)
#define OF_TABLE const __grid_constant__ of_cuda_table of_table
#define OF_WORD(i) of_cuda_word(of_table, i)
#define OF_GLOBAL
#define OF_LOCAL
#define OF_SHARED __shared__
#define OF_THREAD ((int)::threadIdx.x)
#define OF_THREADS ((int)::blockDim.x)
#define OF_BLOCK ((int64_t)::blockIdx.x)
#define OF_BLOCKS ((int64_t)::gridDim.x)
#define OF_BARRIER() __syncthreads()
#define OF_WARP 32
#define OF_SHUFFLE(x, thread) __shfl_sync(0xffffffffu, x, (thread) % OF_WARP)
#define OF_RAISE(flag) atomicOr(flag, 1u)
#define OF_UNROLLED _Pragma("unroll")
#define OF_ROLLED _Pragma("unroll 1")
