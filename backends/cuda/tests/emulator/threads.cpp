// A fiber for each of a block's threads. Each runs until it meets a barrier or a shuffle, or ends.
#include <ucontext.h>

#include <algorithm>
#include <cstdio>

#include "emulator.h"

Moment now;

namespace {

constexpr unsigned WARP = 32;
constexpr size_t STACK_BYTES = 256 << 10;

// Unlike swapcontext, GCC's own setjmp makes no system call.
typedef void *Place[5];

struct Fiber {
    enum State { NEW, READY, AT_BARRIER, AT_SHUFFLE, ENDED } state;
    bool exists;
    Place start, paused;
    const void *site; // of the call that it waits in
    unsigned offered, received;
    int source;
};

Fiber fibers[MOST_THREADS];
alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
Place scheduler;

struct {
    const char *name;
    unsigned block, blocks, threads;
    void **parameters;
    Result result;
} launch;

[[noreturn, gnu::noinline]] void jump(Place place) { __builtin_longjmp(place, 1); }

[[gnu::noinline]] void switch_to(Place target, Place own)
{
    if (!__builtin_setjmp(own))
        jump(target);
}

// It never returns, so every block can start again from its first frame.
void fiber_main()
{
    if (__builtin_setjmp(fibers[now.thread].start)) {
        now.kernel->run(launch.parameters);
        fibers[now.thread].state = Fiber::ENDED;
    }
    jump(scheduler);
}

[[gnu::noinline]] void create_fiber()
{
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = stacks[now.thread], .ss_flags = 0, .ss_size = STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    if (!__builtin_setjmp(scheduler))
        setcontext(&context);
    fibers[now.thread].exists = true;
}

void wait_at(Fiber::State state, const void *site)
{
    Fiber &own = fibers[now.thread];
    own.state = state;
    own.site = site;
    switch_to(scheduler, own.paused);
}

void report(Result result, const char *what)
{
    fprintf(stderr, "emulator: %s, in block %u, thread %u of %s\n", what, launch.block, now.thread, launch.name);
    launch.result = result;
}

bool all_are(Fiber::State state, const Fiber *first, unsigned count)
{
    return std::all_of(first, first + count, [&](const Fiber &each) {
        return each.state == state && (state == Fiber::ENDED || each.site == first->site);
    });
}

// A shuffle orders no memory, so it starts no epoch.
bool complete_shuffles()
{
    bool any = false;
    for (Fiber *warp = fibers; warp + WARP <= fibers + launch.threads; warp += WARP) {
        if (!all_are(Fiber::AT_SHUFFLE, warp, WARP))
            continue;
        for (Fiber *each = warp; each < warp + WARP; each++) {
            each->received = warp[each->source % WARP].offered;
            each->state = Fiber::READY;
        }
        any = true;
    }
    return any;
}

void run_block()
{
    now.block_epoch = ++now.epoch;
    start_shared_memory();
    std::for_each(fibers, fibers + launch.threads, [](Fiber &each) { each.state = Fiber::NEW; });
    while (!all_are(Fiber::ENDED, fibers, launch.threads)) {
        for (now.thread = 0; now.thread < launch.threads; now.thread++) {
            Fiber &fiber = fibers[now.thread];
            if (!fiber.exists)
                create_fiber();
            if (fiber.state == Fiber::NEW || fiber.state == Fiber::READY)
                switch_to(fiber.state == Fiber::NEW ? fiber.start : fiber.paused, scheduler);
            if (launch.result)
                return;
        }
        if (complete_shuffles() || all_are(Fiber::ENDED, fibers, launch.threads))
            continue;
        if (!all_are(Fiber::AT_BARRIER, fibers, launch.threads))
            return report(LAUNCH_FAILED, "a barrier or a shuffle that only some threads reach");
        std::for_each(fibers, fibers + launch.threads, [](Fiber &each) { each.state = Fiber::READY; });
        now.epoch++;
    }
}

} // namespace

Result run_grid(const char *name, const EmulatedKernel &kernel, unsigned blocks, unsigned threads, void **parameters)
{
    launch = {name, 0, blocks, threads, parameters, SUCCESS};
    now.kernel = &kernel;
    now.launch_epoch = now.epoch + 1;
    for (; launch.block < blocks && !launch.result; launch.block++)
        run_block();
    now.kernel = nullptr;
    return launch.result;
}

void fault(Result result, const char *what)
{
    report(result, what);
    jump(scheduler);
}

bool is_on_own_stack(const void *address)
{
    return uintptr_t(address) - uintptr_t(stacks[now.thread]) < STACK_BYTES;
}

extern "C" {
EmulatedIndex emulated_thread() { return {now.thread}; }
EmulatedIndex emulated_threads() { return {launch.threads}; }
EmulatedIndex emulated_block() { return {launch.block}; }
EmulatedIndex emulated_blocks() { return {launch.blocks}; }

void __syncthreads() { wait_at(Fiber::AT_BARRIER, __builtin_return_address(0)); }

unsigned __shfl_sync(unsigned mask, unsigned value, int lane)
{
    if (mask != 0xffffffff || lane < 0)
        fault(LAUNCH_FAILED, "a shuffle that isn't of a whole warp");
    Fiber &own = fibers[now.thread];
    own.offered = value;
    own.source = lane;
    wait_at(Fiber::AT_SHUFFLE, __builtin_return_address(0));
    return own.received;
}
}
