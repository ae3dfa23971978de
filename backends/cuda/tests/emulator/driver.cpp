// The driver's functions that opforge calls, as cuda.bindings finds them. Work on a stream runs only
// when someone waits for that stream, which is as late as a GPU may run it.
//
// EMULATED_DRIVER, EMULATED_DEVICES, EMULATED_CAPABILITY and EMULATED_MEMORY describe the machine, and
// EMULATED_THREADS is the largest block that a kernel's registers allow.
#include <dlfcn.h>
#include <elf.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "emulator.h"

namespace {

long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? atol(text) : otherwise;
}

using Work = std::deque<std::function<Result()>>;

struct Stream {
    void *context;
    bool is_blocking = false; // so the legacy stream can't be used while it is captured
    Work pending = {};
    size_t done = 0;
    Work *graph = nullptr; // that it is being captured in
    bool is_invalidated = false;
};

struct Event {
    Stream *stream;
    size_t done; // of that stream's work, when the event has happened
};

struct Module {
    void *context;
    std::string cubin;
};

struct Function {
    void *context;
    std::string name;
    EmulatedKernel kernel;
};

// Only their addresses matter.
char primary_contexts[8], the_pool;
Stream legacy_streams[8];
thread_local Stream own_streams[8];

std::mutex lock;
bool is_initialised;
thread_local std::vector<void *> contexts;
thread_local Stream *chosen; // by the call in progress
Result failure; // once a kernel has failed, so does everything
size_t used_bytes;
std::set<Stream *> captured;
std::map<char *, void *> homes; // the context of each allocation, by its start

size_t total_bytes() { return setting("EMULATED_MEMORY", 16L << 30); }

int number_of(void *context) { return (char *)context - primary_contexts; }

// Null if it is in no allocation.
void *home_of(char *address)
{
    return is_allocated(address, 1) ? std::prev(homes.upper_bound(address))->second : nullptr;
}

char *allocate_here(size_t bytes)
{
    char *address = allocate(bytes);
    return address ? (homes[address] = contexts.back(), address) : nullptr;
}

template <typename Body>
Result in_context(Stream *stream, Body body)
{
    enum { LEGACY = 1, PER_THREAD = 2 };
    std::lock_guard<std::mutex> held(lock);
    if (!is_initialised)
        return NOT_INITIALIZED;
    if (contexts.empty())
        return INVALID_CONTEXT;
    if (uintptr_t(stream) <= PER_THREAD) {
        stream = (uintptr_t(stream) == PER_THREAD ? own_streams : legacy_streams) + number_of(contexts.back());
        stream->context = contexts.back();
    }
    if (stream->context != contexts.back())
        return INVALID_HANDLE;
    chosen = stream;
    return failure ? failure : body();
}

// For a call that no capture in the global mode survives, whichever stream or thread makes it.
template <typename Body>
Result outside_captures(Stream *stream, Body body)
{
    return in_context(stream, [&] {
        for (Stream *each : captured)
            each->is_invalidated = true;
        return captured.empty() ? body() : STREAM_CAPTURE_UNSUPPORTED;
    });
}

Result run_until(Stream *stream, size_t done)
{
    while (stream->done < done) {
        const auto work = std::move(stream->pending.front());
        stream->pending.pop_front();
        failure = failure ? failure : work();
        stream->done++;
    }
    return failure;
}

Result drain() { return run_until(chosen, chosen->done + chosen->pending.size()); }

Result enqueue(std::function<Result()> work)
{
    for (Stream *each : captured)
        if (each->is_blocking && chosen == &legacy_streams[number_of(each->context)])
            return each->is_invalidated = true, STREAM_CAPTURE_IMPLICIT;
    if (chosen->is_invalidated)
        return STREAM_CAPTURE_INVALIDATED;
    (chosen->graph ? *chosen->graph : chosen->pending).push_back(std::move(work));
    return !chosen->graph && setting("CUDA_LAUNCH_BLOCKING", 0) ? drain() : SUCCESS;
}

Result enqueue_on(char *address, size_t bytes, Stream *stream, std::function<void()> work)
{
    return in_context(stream, [&] {
        if (!is_allocated(address, bytes))
            return INVALID_VALUE;
        return enqueue([=] { return is_allocated(address, bytes) ? (work(), SUCCESS) : ILLEGAL_ADDRESS; });
    });
}

Result cuDriverGetVersion(int *version) { return *version = setting("EMULATED_DRIVER", 13000), SUCCESS; }

Result cuInit(unsigned flags)
{
    is_initialised = !flags && setting("EMULATED_DEVICES", 1);
    return flags ? INVALID_VALUE : is_initialised ? SUCCESS : NO_DEVICE;
}

Result cuGetErrorString(int, const char **words) { return *words = "the emulator refused", SUCCESS; }

Result cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return !is_initialised ? NOT_INITIALIZED : ordinal >= setting("EMULATED_DEVICES", 1) ? INVALID_DEVICE : SUCCESS;
}

Result cuDeviceGetAttribute(int *value, int attribute, int)
{
    enum { MAJOR = 75, MINOR = 76, MEMORY_POOLS_SUPPORTED = 115 };
    const int capability = setting("EMULATED_CAPABILITY", 90);
    *value = attribute == MAJOR ? capability / 10 : attribute == MINOR ? capability % 10 : 1;
    return attribute == MAJOR || attribute == MINOR || attribute == MEMORY_POOLS_SUPPORTED ? SUCCESS : INVALID_VALUE;
}

Result cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &primary_contexts[device], SUCCESS; }
Result cuCtxPushCurrent(void *context) { return contexts.push_back(context), SUCCESS; }
Result cuCtxGetCurrent(void **context) { return *context = contexts.empty() ? nullptr : contexts.back(), SUCCESS; }

Result cuCtxPopCurrent(void **context)
{
    if (contexts.empty())
        return INVALID_CONTEXT;
    cuCtxGetCurrent(context);
    return contexts.pop_back(), SUCCESS;
}

Result cuStreamCreate(Stream **stream, unsigned flags)
{
    return in_context(nullptr, [&] { return *stream = new Stream{contexts.back(), !flags}, SUCCESS; });
}

Result cuStreamSynchronize(Stream *stream) { return outside_captures(stream, drain); }

Result cuEventCreate(Event **event, unsigned flags)
{
    enum { DISABLE_TIMING = 2 };
    return in_context(nullptr, [&] { return flags == DISABLE_TIMING ? (*event = new Event{}, SUCCESS) : INVALID_VALUE; });
}

Result cuEventRecord(Event *event, Stream *stream)
{
    return in_context(stream, [&] { return *event = {chosen, chosen->done + chosen->pending.size()}, SUCCESS; });
}

Result cuEventDestroy(Event *event) { return delete event, SUCCESS; }

Result cuStreamWaitEvent(Stream *stream, const Event *event, unsigned flags)
{
    return in_context(stream, [&] {
        return flags ? INVALID_VALUE : enqueue([now = *event] { return run_until(now.stream, now.done); });
    });
}

Result cuStreamIsCapturing(Stream *stream, int *status)
{
    return in_context(stream, [&] { return *status = !!chosen->graph + chosen->is_invalidated, SUCCESS; });
}

Result cuStreamBeginCapture(Stream *stream, int mode)
{
    enum { GLOBAL = 0 }; // the strictest, and PyTorch's
    return in_context(stream, [&] {
        if (chosen == &legacy_streams[number_of(chosen->context)])
            return STREAM_CAPTURE_UNSUPPORTED;
        if (mode != GLOBAL || !captured.insert(chosen).second)
            return ILLEGAL_STATE;
        return chosen->graph = new Work, SUCCESS;
    });
}

Result cuStreamEndCapture(Stream *stream, Work **graph)
{
    return in_context(stream, [&] {
        if (!captured.erase(chosen))
            return ILLEGAL_STATE;
        *graph = std::exchange(chosen->graph, nullptr);
        return std::exchange(chosen->is_invalidated, false) ? STREAM_CAPTURE_INVALIDATED : SUCCESS;
    });
}

Result cuGraphInstantiateWithFlags(Work **executable, Work *graph, uint64_t) { return *executable = graph, SUCCESS; }

Result cuGraphLaunch(Work *graph, Stream *stream)
{
    return in_context(stream, [&] {
        return chosen->pending.insert(chosen->pending.end(), graph->begin(), graph->end()), SUCCESS;
    });
}

Result cuMemPoolCreate(void **pool, const int *properties)
{
    enum { PINNED = 1, NO_HANDLES = 0, ON_DEVICE = 1 };
    const int wanted[] = {PINNED, NO_HANDLES, ON_DEVICE, 0};
    *pool = &the_pool;
    return outside_captures(nullptr, [&] { return memcmp(properties, wanted, sizeof wanted) ? INVALID_VALUE : SUCCESS; });
}

Result cuMemPoolSetAttribute(void *pool, int attribute, const uint64_t *)
{
    enum { RELEASE_THRESHOLD = 4 };
    return pool == &the_pool && attribute == RELEASE_THRESHOLD ? SUCCESS : INVALID_VALUE;
}

Result cuMemPoolTrimTo(void *pool, size_t) { return pool == &the_pool ? SUCCESS : INVALID_VALUE; }

Result cuMemGetInfo(size_t *free, size_t *total)
{
    return in_context(nullptr, [&] { return *free = (*total = total_bytes()) - used_bytes, SUCCESS; });
}

Result cuPointerGetAttribute(int *value, int attribute, char *address)
{
    enum { DEVICE_ORDINAL = 9 };
    return in_context(nullptr, [&] {
        void *home = home_of(address);
        return home && attribute == DEVICE_ORDINAL ? (*value = number_of(home), SUCCESS) : INVALID_VALUE;
    });
}

// For a stand-in framework, which never frees. A real one too may allocate during a capture.
Result cuMemAlloc(char **address, size_t bytes)
{
    return in_context(nullptr, [&] { return (*address = allocate_here(bytes)) ? SUCCESS : OUT_OF_MEMORY; });
}

Result cuMemAllocFromPoolAsync(char **address, size_t bytes, void *pool, Stream *stream)
{
    return outside_captures(stream, [&] {
        if (pool != &the_pool || !bytes)
            return INVALID_VALUE;
        if (bytes > total_bytes() - used_bytes || !(*address = allocate_here(bytes)))
            return OUT_OF_MEMORY;
        return used_bytes += bytes, SUCCESS;
    });
}

Result cuMemFreeAsync(char *address, Stream *stream)
{
    return outside_captures(stream, [&] {
        const size_t bytes = size_of_allocation(address);
        if (!bytes)
            return INVALID_VALUE;
        return enqueue([=] { return release(address), homes.erase(address), used_bytes -= bytes, SUCCESS; });
    });
}

Result cuMemcpyHtoDAsync(char *target, const void *source, size_t bytes, Stream *stream)
{
    return enqueue_on(target, bytes, stream, [=] { memcpy(target, source, bytes); });
}

Result cuMemcpyDtoHAsync(void *target, char *source, size_t bytes, Stream *stream)
{
    return enqueue_on(source, bytes, stream, [=] { memcpy(target, source, bytes); });
}

template <typename Word>
Result memset_async(Word *target, Word value, size_t count, Stream *stream)
{
    if (uintptr_t(target) % sizeof value)
        return INVALID_VALUE;
    return enqueue_on((char *)target, count * sizeof value, stream, [=] { std::fill_n(target, count, value); });
}

// A module is a copy of its cubin, whose size only its headers tell.
Result cuModuleLoadData(Module **module, const Elf64_Ehdr *image)
{
    return outside_captures(nullptr, [&] {
        if (memcmp(image->e_ident, ELFMAG, SELFMAG) || image->e_machine != EM_CUDA)
            return INVALID_IMAGE;
        const int built = image->e_flags >> 8 & 0xff, own = setting("EMULATED_CAPABILITY", 90);
        if (built / 10 != own / 10 || built > own)
            return NO_BINARY_FOR_GPU;
        *module = new Module{contexts.back(), {(const char *)image, image->e_shoff + image->e_shnum * image->e_shentsize}};
        return SUCCESS;
    });
}

// The cubin must have the kernel. What runs is its source, which compile.sh finds by the name.
Result cuModuleGetFunction(Function **function, const Module *module, const char *name)
{
    if (module->cubin.find(".text." + std::string(name) + '\0') == std::string::npos)
        return NOT_FOUND;
    const std::string library = EMULATOR_FOLDER "/" + std::string(name) + ".so";
    const char *command[] = {"sh", EMULATOR_SOURCES "/compile.sh", EMULATOR_FOLDER, name, nullptr};
    pid_t child;
    if (access(library.c_str(), R_OK) && !posix_spawnp(&child, "sh", nullptr, nullptr, (char **)command, environ))
        waitpid(child, nullptr, 0);
    void *loaded = dlopen(library.c_str(), RTLD_NOW);
    if (!loaded)
        return fprintf(stderr, "emulator: %s\n", dlerror()), INVALID_IMAGE;
    std::lock_guard<std::mutex> held(lock);
    *function = new Function{module->context, name, ((EmulatedKernel(*)())dlsym(loaded, "emulated_kernel"))()};
    return SUCCESS;
}

Result cuLaunchKernel(const Function *function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                      unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                      Stream *stream, const char **parameters, void **extra)
{
    return in_context(stream, [&] {
        if (function->context != contexts.back())
            return INVALID_HANDLE;
        const bool is_plain = blocks_y * blocks_z * threads_y * threads_z == 1 && !shared_bytes && !extra;
        if (!is_plain || !blocks || blocks >> 31 || !threads || threads > MOST_THREADS)
            return INVALID_VALUE;
        if (threads > setting("EMULATED_THREADS", 256))
            return LAUNCH_OUT_OF_RESOURCES;
        std::vector<std::vector<char>> copies;
        for (int i = 0; i < function->kernel.parameter_count; i++)
            copies.emplace_back(parameters[i], parameters[i] + function->kernel.parameter_sizes[i]);
        for (auto &copy : copies)
            if (void *home = copy.size() == sizeof(char *) ? home_of(*(char **)copy.data()) : nullptr)
                if (home != function->context)
                    return enqueue([] { return ILLEGAL_ADDRESS; }); // another GPU's memory
        return enqueue([=]() mutable {
            std::vector<void *> addresses;
            for (auto &copy : copies)
                addresses.push_back(copy.data());
            return run_grid(function->name.c_str(), function->kernel, blocks, threads, addresses.data());
        });
    });
}

} // namespace

#define NAMED(function) {#function, (void *)function}

extern "C" Result cuGetProcAddress_v2(const char *name, void **function, int, uint64_t, int *status)
{
    static const std::map<std::string, void *> functions = {
        NAMED(cuDriverGetVersion),
        NAMED(cuInit),
        NAMED(cuGetErrorString),
        NAMED(cuDeviceGet),
        NAMED(cuDeviceGetAttribute),
        NAMED(cuDevicePrimaryCtxRetain),
        NAMED(cuCtxPushCurrent),
        NAMED(cuCtxGetCurrent),
        NAMED(cuCtxPopCurrent),
        NAMED(cuStreamCreate),
        NAMED(cuStreamSynchronize),
        NAMED(cuEventCreate),
        NAMED(cuEventRecord),
        NAMED(cuEventDestroy),
        NAMED(cuStreamWaitEvent),
        NAMED(cuStreamIsCapturing),
        NAMED(cuStreamBeginCapture),
        NAMED(cuStreamEndCapture),
        NAMED(cuGraphInstantiateWithFlags),
        NAMED(cuGraphLaunch),
        NAMED(cuMemAlloc),
        {"cuGraphInstantiate", (void *)cuGraphInstantiateWithFlags},
        NAMED(cuMemPoolCreate),
        NAMED(cuMemPoolSetAttribute),
        NAMED(cuMemPoolTrimTo),
        NAMED(cuMemGetInfo),
        NAMED(cuPointerGetAttribute),
        NAMED(cuMemAllocFromPoolAsync),
        NAMED(cuMemFreeAsync),
        NAMED(cuMemcpyHtoDAsync),
        NAMED(cuMemcpyDtoHAsync),
        {"cuMemsetD8Async", (void *)memset_async<uint8_t>},
        {"cuMemsetD32Async", (void *)memset_async<uint32_t>},
        NAMED(cuModuleLoadData),
        NAMED(cuModuleGetFunction),
        NAMED(cuLaunchKernel),
    };
    const auto found = functions.find(name);
    *function = found == functions.end() ? nullptr : found->second;
    if (status)
        *status = !*function;
    return SUCCESS;
}
