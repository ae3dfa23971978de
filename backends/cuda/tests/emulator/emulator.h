// A stand-in for libcuda.so.1. driver.cpp is its interface, threads.cpp runs a kernel's threads, and
// memory.cpp checks each load and store that they make.
#pragma once

#include <cstdint>

#include "device.h"

// The values of CUresult.
enum Result {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_OUT_OF_RESOURCES = 701,
    MISALIGNED_ADDRESS = 716,
    LAUNCH_FAILED = 719,
    STREAM_CAPTURE_UNSUPPORTED = 900,
    STREAM_CAPTURE_INVALIDATED = 901,
    STREAM_CAPTURE_IMPLICIT = 906,
};

// Where the running thread is. An epoch lasts from one barrier to the next.
struct Moment {
    const EmulatedKernel *kernel; // null between launches
    unsigned thread;
    uint32_t epoch, block_epoch, launch_epoch; // the present one, and the first of each
};
extern Moment now;

// threads.cpp
enum { MOST_THREADS = 1024 };
Result run_grid(const char *name, const EmulatedKernel &, unsigned blocks, unsigned threads, void **parameters);
[[noreturn]] void fault(Result, const char *what); // from a thread, which ends the launch
bool is_on_own_stack(const void *address);

// memory.cpp
char *allocate(size_t bytes);
void release(char *address);
size_t size_of_allocation(const char *address); // 0 unless one starts there
bool is_allocated(const char *address, size_t bytes);
void start_shared_memory();
