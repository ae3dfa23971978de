// What NVRTC gives a kernel's source, for a host compiler. threads.cpp defines the functions.
#pragma once

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;

struct EmulatedIndex {
    unsigned x;
};

// What a compiled kernel exports, as `emulated_kernel`.
struct EmulatedKernel {
    void (*run)(void **parameters);
    int parameter_count;
    const size_t *parameter_sizes;
    char *shared_start, *shared_end;
    const char *image_start, *image_end;
};

extern "C" {
EmulatedIndex emulated_thread(), emulated_threads(), emulated_block(), emulated_blocks();
void __syncthreads();
unsigned __shfl_sync(unsigned mask, unsigned value, int lane);
unsigned atomicOr(unsigned *address, unsigned value);
}

#ifdef EMULATED_KERNEL
#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static __attribute__((section("emulated_shared")))
#define threadIdx emulated_thread()
#define blockDim emulated_threads()
#define blockIdx emulated_block()
#define gridDim emulated_blocks()

#define EMULATED_MATH(type, suffix)                                                    \
    extern "C" type fabs##suffix(type), sqrt##suffix(type), floor##suffix(type),       \
        ceil##suffix(type), trunc##suffix(type), rint##suffix(type),                   \
        fmod##suffix(type, type), copysign##suffix(type, type), fma##suffix(type, type, type);
EMULATED_MATH(float, f)
EMULATED_MATH(double, )

// The linker defines these.
extern "C" __attribute__((weak, visibility("hidden"))) char __start_emulated_shared[],
    __stop_emulated_shared[], __ehdr_start[], _end[];

template <auto kernel, typename... Parameters>
EmulatedKernel emulated_description(void (*)(Parameters...))
{
    static constexpr size_t sizes[] = {sizeof(Parameters)...};
    struct Call {
        __attribute__((no_sanitize("thread"))) Call(const Parameters *...values) { kernel(*values...); }
        // Braces evaluate their arguments in order.
        __attribute__((no_sanitize("thread"))) static void run(void **next) { Call{(Parameters *)*next++...}; }
    };
    return {Call::run,    sizeof...(Parameters), sizes, __start_emulated_shared, __stop_emulated_shared,
            __ehdr_start, _end};
}

#include EMULATED_SOURCE

extern "C" __attribute__((visibility("default"), no_sanitize("thread"))) EmulatedKernel emulated_kernel()
{
    return emulated_description<EMULATED_KERNEL>(EMULATED_KERNEL);
}
#endif
