// Kernels are compiled for ThreadSanitizer, which calls a hook before each load and store. These
// hooks stand in for its runtime. They know each allocation's bounds, and who last used each byte.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "emulator.h"

namespace {

constexpr size_t ALIGNMENT = 256;
constexpr size_t MOST_SMALL_BYTES = 1 << 24; // a larger allocation costs only the pages that it uses
constexpr uint16_t SEVERAL = 0xffff;

struct Use {
    uint32_t epoch;
    uint16_t thread;
};

struct History {
    Use read, write;
};

struct Allocation {
    char *start;
    size_t bytes;
    History *history;
};

void *reserve(size_t bytes)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    return start == MAP_FAILED ? nullptr : start;
}

std::map<const char *, Allocation> allocations;
Allocation recent[8];
unsigned next_recent;
std::vector<History> shared_history;

bool holds(const Allocation &allocation, const char *address, size_t bytes)
{
    return address >= allocation.start && bytes <= allocation.bytes &&
           size_t(address - allocation.start) <= allocation.bytes - bytes;
}

const Allocation *find(const char *address, size_t bytes)
{
    for (const Allocation &each : recent)
        if (each.start && holds(each, address, bytes))
            return &each;
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin() || !holds((--after)->second, address, bytes))
        return nullptr;
    return &(recent[next_recent++ % 8] = after->second);
}

bool is_of_earlier_block(Use use) { return use.epoch >= now.launch_epoch && use.epoch < now.block_epoch; }

bool is_unordered(Use use)
{
    return is_of_earlier_block(use) || (use.epoch == now.epoch && use.thread != now.thread);
}

void note(History *history, size_t bytes, bool writes)
{
    const Use own = {now.epoch, uint16_t(now.thread)};
    for (History *byte = history; byte < history + bytes; byte++) {
        if (is_unordered(byte->write) || (writes && is_unordered(byte->read)))
            fault(LAUNCH_FAILED, "a race: two threads use one byte with no barrier between");
        if (writes)
            byte->write = own;
        else if (!is_of_earlier_block(byte->read))
            byte->read = {now.epoch, is_unordered(byte->read) ? SEVERAL : own.thread};
    }
}

void check(const void *pointer, size_t bytes, size_t alignment, bool writes)
{
    const char *address = static_cast<const char *>(pointer);
    const EmulatedKernel *kernel = now.kernel;
    if (!kernel || is_on_own_stack(address))
        return;
    const bool is_shared = address >= kernel->shared_start && address + bytes <= kernel->shared_end;
    if (!is_shared && !writes && address >= kernel->image_start && address < kernel->image_end)
        return; // a constant
    if (uintptr_t(address) % alignment)
        fault(MISALIGNED_ADDRESS, writes ? "a misaligned store" : "a misaligned load");
    if (is_shared) {
        History *history = &shared_history[address - kernel->shared_start];
        if (!writes && std::any_of(history, history + bytes, [](History &h) { return !h.write.epoch; }))
            fault(LAUNCH_FAILED, "a race: shared memory is read before any thread has written it");
        note(history, bytes, writes);
    } else if (const Allocation *allocation = find(address, bytes)) {
        note(allocation->history + (address - allocation->start), bytes, writes);
    } else {
        fault(ILLEGAL_ADDRESS, writes ? "a store out of bounds" : "a load out of bounds");
    }
}

} // namespace

// New memory is all ones, which is NaN in every floating dtype. A gap follows it.
char *allocate(size_t bytes)
{
    const bool is_small = bytes <= MOST_SMALL_BYTES;
    const size_t padded = (bytes / ALIGNMENT + 2) * ALIGNMENT;
    void *start = is_small ? aligned_alloc(ALIGNMENT, padded) : reserve(padded);
    void *history = is_small ? calloc(bytes, sizeof(History)) : reserve(bytes * sizeof(History));
    if (!start || !history)
        return nullptr;
    memset(start, 0xff, is_small ? bytes : 0);
    const Allocation made = {static_cast<char *>(start), bytes, static_cast<History *>(history)};
    return (allocations[made.start] = made).start;
}

void release(char *address)
{
    const Allocation gone = allocations.extract(address).mapped();
    std::fill(std::begin(recent), std::end(recent), Allocation{});
    if (gone.bytes <= MOST_SMALL_BYTES) {
        free(gone.start);
        free(gone.history);
    } else {
        munmap(gone.start, (gone.bytes / ALIGNMENT + 2) * ALIGNMENT);
        munmap(gone.history, gone.bytes * sizeof(History));
    }
}

size_t size_of_allocation(const char *address)
{
    const auto found = allocations.find(address);
    return found == allocations.end() ? 0 : found->second.bytes;
}

bool is_allocated(const char *address, size_t bytes) { return find(address, bytes); }

void start_shared_memory()
{
    shared_history.assign(now.kernel->shared_end - now.kernel->shared_start, History{});
}

#define HOOKS(bytes)                                                                  \
    void __tsan_read##bytes(void *address) { check(address, bytes, bytes, false); }   \
    void __tsan_write##bytes(void *address) { check(address, bytes, bytes, true); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void *address, size_t bytes) { check(address, bytes, 1, false); }
void __tsan_write_range(void *address, size_t bytes) { check(address, bytes, 1, true); }
void __tsan_init() {}

unsigned atomicOr(unsigned *address, unsigned value)
{
    if (!find(reinterpret_cast<char *>(address), sizeof *address))
        fault(ILLEGAL_ADDRESS, "a store out of bounds");
    const unsigned old = *address;
    *address |= value;
    return old;
}
}
