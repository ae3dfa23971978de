/* A kernel with costly branches takes a block of elements through several loops. The elements that
 * take a branch are packed side by side for its loop, so each pays only for its own branches. */
#ifndef OPFORGE_STAGES_H
#define OPFORGE_STAGES_H

#include "loops.h"

enum { OF_STAGE_BLOCK = 256 }; /* so a position in it is a byte */

typedef struct {
    of_loop loop;
    int inputs, count;
    int padding;      /* the loop is quickest on a multiple of this */
    bool is_harmless; /* to the elements that don't take it */
    uint8_t itemsizes[OF_MOST_OPERANDS];
} of_branch;

/* Lists the positions of the bytes that are 1, four at a time. It may write three too many. */
OF_INLINE void of_list_taken(const uint8_t *taken, int n, uint8_t *positions)
{
    static const uint8_t ones[16][4] = {
        {0},    {0},       {1},       {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
        {3},    {0, 3},    {1, 3},    {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3},
    };
    for (int i = 0; i < n; i += 4) {
        const uint8_t *four = taken + i;
        const uint32_t bytes = four[0] | four[1] << 8 | four[2] << 16 | (uint32_t)four[3] << 24;
        uint32_t found;
        __builtin_memcpy(&found, ones[bytes * 0x01020408u >> 24], 4);
        found += (uint32_t)i * 0x01010101u;
        __builtin_memcpy(positions, &found, 4);
        positions += bytes * 0x01010101u >> 24;
    }
}

#define OF_MOVE_EACH(size, to, from)                                                               \
    case size:                                                                                     \
        OF_PRAGMA(GCC unroll 4)                                                                    \
        for (int i = 0; i < count; i++)                                                            \
            __builtin_memcpy(target + (to) * size, source + (from) * size, size);                  \
        break;
#define OF_DEFINE_MOVE(name, to, from)                                                             \
    OF_INLINE void name(char *restrict target, const char *restrict source, int itemsize,          \
                        const uint8_t *restrict positions, int count)                              \
    {                                                                                              \
        switch (itemsize) {                                                                        \
            OF_MOVE_EACH(1, to, from) OF_MOVE_EACH(2, to, from) OF_MOVE_EACH(4, to, from)          \
            OF_MOVE_EACH(8, to, from) OF_MOVE_EACH(16, to, from)                                   \
        }                                                                                          \
    }
OF_DEFINE_MOVE(of_pack, i, positions[i])
OF_DEFINE_MOVE(of_unpack, positions[i], i)

/* The other elements' results are zeros, or what the branch gives there. `spare` has room for a
   block of every operand. */
OF_OUT_OF_LINE void of_run_branch(const of_branch *branch, int n, const uint8_t *taken, int count,
                                  char *const *operands, char *spare)
{
    if (count == n || (branch->is_harmless && 8 * count > 7 * n)) {
        branch->loop(n, operands);
        return;
    }
    for (int i = branch->inputs; i < branch->count; i++)
        __builtin_memset(operands[i], 0, (size_t)n * branch->itemsizes[i]);
    if (!count)
        return;
    uint8_t positions[OF_STAGE_BLOCK + 4];
    of_list_taken(taken, n, positions);
    const int padded = OF_PADDED(count, branch->padding);
    __builtin_memset(positions + count, positions[0], (size_t)(padded - count));
    char *packed[OF_MOST_OPERANDS];
    for (int i = 0; i < branch->count; spare += OF_STAGE_BLOCK * branch->itemsizes[i++]) {
        packed[i] = spare;
        if (i < branch->inputs)
            of_pack(spare, operands[i], branch->itemsizes[i], positions, padded);
    }
    branch->loop(padded, packed);
    for (int i = branch->inputs; i < branch->count; i++)
        of_unpack(operands[i], packed[i], branch->itemsizes[i], positions, count);
}

/* A condition comes as numbers of the kernel's own width. Were it const, GCC would warn that an
   empty block leaves it unset. */
#define OF_DEFINE_BRANCH_ON(with, name, dtype)                                                     \
    OF_OUT_OF_LINE void of_branch_on_##dtype(const of_branch *branch, int n, char *condition,      \
                                             char *const *operands, char *spare)                   \
    {                                                                                              \
        uint8_t taken[OF_STAGE_BLOCK] = {0};                                                       \
        uint16_t count = 0;                                                                        \
        for (int i = 0; i < n; i++)                                                                \
            count += taken[i] = ((const of_##dtype *)condition)[i] != 0;                           \
        of_run_branch(branch, n, taken, count, operands, spare);                                   \
    }
OF_EACH(OF_DEFINE_BRANCH_ON, , unused, i32, f32, f64)

/* The statements of an `of_stages_function`, which runs n elements, and at most a block. */
#define OF_BUFFER(name, dtype) _Alignas(64) char name[OF_STAGE_BLOCK * sizeof(of_##dtype)];
#define OF_STAGE(function, ...) loop_##function(n, (char *const[]){__VA_ARGS__});
#define OF_BRANCH(condition, mask, function, dtypes, inputs, padding, is_harmless, ...)            \
    {                                                                                              \
        static const of_branch of_it = {                                                           \
            loop_##function, inputs, OF_COUNT(__VA_ARGS__), padding, is_harmless,                  \
            {OF_WALK(OF_ITEMSIZE, , OF_EACH, in, OF_UNPACK dtypes)},                               \
        };                                                                                         \
        enum { of_bytes = 0 OF_WALK(OF_PLUS_ITEMSIZE, , OF_EACH, in, OF_UNPACK dtypes) };          \
        _Alignas(64) char of_spare[OF_STAGE_BLOCK * of_bytes];                                     \
        of_branch_on_##mask(&of_it, (int)n, condition, (char *const[]){__VA_ARGS__}, of_spare);    \
    }

OF_OUT_OF_LINE void of_run_stages(of_loop stages, ptrdiff_t n, char *const *operands, int count,
                                  const uint8_t *itemsizes)
{
    char *arrays[OF_MOST_OPERANDS];
    for (ptrdiff_t start = 0; start < n; start += OF_STAGE_BLOCK) {
        for (int i = 0; i < count; i++)
            arrays[i] = operands[i] + start * itemsizes[i];
        stages(n - start < OF_STAGE_BLOCK ? n - start : OF_STAGE_BLOCK, arrays);
    }
}

/* Only the last stage writes the kernel's outputs, so one of them may be an input. */
#define OF_STAGED_LOOP(function, takes, gives)                                                     \
    static void loop_##function(ptrdiff_t n, char *const *operands)                                \
    {                                                                                              \
        static const uint8_t itemsizes[] = {                                                       \
            OF_INPUTS(OF_ITEMSIZE, , takes) OF_OUTPUTS(OF_ITEMSIZE, , gives)                       \
        };                                                                                         \
        of_run_stages(of_stages_##function, n, operands, sizeof itemsizes, itemsizes);             \
    }

#define OF_DECLARE_LOOP(function) static void loop_##function(ptrdiff_t n, char *const *operands);

/* A large kernel is compiled only in its own op's file, and the pack's other ops call it there. */
#define OF_EXPORT_LOOP(function, symbol)                                                           \
    void OF_LOOPS(symbol##_loop)(ptrdiff_t n, char *const *operands)                               \
    {                                                                                              \
        loop_##function(n, operands);                                                              \
    }
#define OF_IMPORTED_LOOP(function, symbol)                                                         \
    void OF_LOOPS(symbol##_loop)(ptrdiff_t n, char *const *operands);                              \
    static void loop_##function(ptrdiff_t n, char *const *operands)                                \
    {                                                                                              \
        OF_LOOPS(symbol##_loop)(n, operands);                                                      \
    }

#endif
