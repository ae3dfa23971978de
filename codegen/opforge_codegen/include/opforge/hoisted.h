/* A kernel in two loops: one for what depends only on its parameters, and one for the rest.
 * Parameters arrive as arrays like any operand, and from a ufunc or vmap they may really vary. */
#ifndef OPFORGE_HOISTED_H
#define OPFORGE_HOISTED_H

#include "stages.h"

enum { OF_HOISTED_BLOCK = 256, OF_MOST_HOISTED = 16 };

typedef struct {
    of_loop once; /* from the parameters to the values */
    of_loop each; /* takes the kernel's inputs, the values, and the kernel's outputs */
    of_loop steady; /* NULL, or the same for a whole block whose values don't vary */
    int parameters, inputs, values, count;
    uint8_t places[OF_MOST_OPERANDS];    /* of the parameters, among the inputs */
    uint8_t itemsizes[OF_MOST_OPERANDS]; /* of the `count` operands of `each` */
} of_hoisted;

/* Copies an array's first element to the others. */
OF_INLINE char *of_repeat_first(char *array, size_t itemsize, ptrdiff_t n)
{
    for (size_t done = itemsize, total = (size_t)n * itemsize; done < total; done *= 2)
        __builtin_memcpy(array + done, array, done < total - done ? done : total - done);
    return array;
}

/* `singles` is as in abi.h. `spare` has room for a block of every input and value. */
OF_OUT_OF_LINE void of_run_hoisted(const of_hoisted *loops, ptrdiff_t n, char *const *operands,
                                   uint64_t singles, char *spare)
{
    char *once[OF_MOST_OPERANDS], *each[OF_MOST_OPERANDS];
    ptrdiff_t steps[OF_MOST_OPERANDS] = {0};
    const int inputs = loops->inputs, values = loops->values;
    const ptrdiff_t longest = n < OF_HOISTED_BLOCK ? n : OF_HOISTED_BLOCK;
    for (int i = 0; i < loops->count; i++) {
        const size_t size = loops->itemsizes[i];
        if (i >= inputs + values || (i < inputs && !(singles >> i & 1))) {
            each[i] = operands[i < inputs ? i : i - values];
            steps[i] = OF_HOISTED_BLOCK * size;
            continue;
        }
        each[i] = spare;
        spare += OF_HOISTED_BLOCK * size;
        if (i < inputs)
            of_repeat_first(__builtin_memcpy(each[i], operands[i], size), size, longest);
        else
            once[loops->parameters + i - inputs] = each[i];
    }
    bool varies = false;
    for (int i = 0; n && !varies && i < loops->parameters; i++) {
        const int place = loops->places[i];
        const size_t size = loops->itemsizes[place];
        varies = steps[place] && __builtin_memcmp(each[place], each[place] + size, (size_t)(n - 1) * size);
    }
    for (ptrdiff_t start = 0; start < n; start += OF_HOISTED_BLOCK) {
        const ptrdiff_t length = n - start < OF_HOISTED_BLOCK ? n - start : OF_HOISTED_BLOCK;
        for (int i = 0; start && i < loops->count; i++)
            each[i] += steps[i];
        if (varies || !start) {
            for (int i = 0; i < loops->parameters; i++)
                once[i] = each[loops->places[i]];
            loops->once(varies ? length : 1, once);
            for (int i = inputs; !varies && i < inputs + values; i++)
                of_repeat_first(each[i], loops->itemsizes[i], length);
        }
        const bool is_steady = loops->steady && !varies && length == OF_HOISTED_BLOCK;
        (is_steady ? loops->steady : loops->each)(length, each);
    }
}

/* `fixed` is what `once` gives. The last arguments are the parameters' places among the inputs. */
#define OF_HOISTED_LOOP(function, ...)                                                             \
    OF_HOISTED_LOOP_WITH(NULL, function, __VA_ARGS__)

/* For a short kernel, whose values are worth keeping in registers. */
#define OF_DECLARE_FIRST(with, array, dtype)                                                       \
    const of_##dtype array##_first = of_load_##dtype((const of_stored_##dtype *)*operands++, 0);
#define OF_PASS_FIRST(with, array, dtype) , array##_first
#define OF_SHORT_HOISTED_LOOP(function, takes, gives, once, fixed, each, ...)                      \
    static void of_steady_##function(ptrdiff_t n, char *const *operands)                           \
    {                                                                                              \
        (void)n;                                                                                   \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_OUTPUTS(OF_DECLARE_FIRST, , fixed)                                                      \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        OF_VECTORIZE                                                                               \
        for (ptrdiff_t i = 0; i < OF_HOISTED_BLOCK; i++) {                                         \
            OF_STEP(each, gives, OF_INPUTS(OF_LOAD, i, takes) OF_OUTPUTS(OF_PASS_FIRST, , fixed))  \
        }                                                                                          \
    }                                                                                              \
    OF_HOISTED_LOOP_WITH(of_steady_##function, function, takes, gives, once, fixed, each, __VA_ARGS__)

#define OF_HOISTED_LOOP_WITH(steady, function, takes, gives, once, fixed, each, ...)               \
    static void of_hoisted_##function(ptrdiff_t n, char *const *operands, uint64_t singles)        \
    {                                                                                              \
        enum {                                                                                     \
            inputs = 0 OF_INPUTS(OF_PLUS_ONE, , takes),                                            \
            values = 0 OF_OUTPUTS(OF_PLUS_ONE, , fixed),                                           \
            outputs = 0 OF_OUTPUTS(OF_PLUS_ONE, , gives),                                          \
        };                                                                                         \
        static const of_hoisted loops = {                                                          \
            loop_##once, loop_##each, steady, OF_COUNT(__VA_ARGS__), inputs, values,               \
            inputs + values + outputs, {__VA_ARGS__},                                              \
            {OF_INPUTS(OF_ITEMSIZE, , takes) OF_OUTPUTS(OF_ITEMSIZE, , fixed)                      \
             OF_OUTPUTS(OF_ITEMSIZE, , gives)},                                                    \
        };                                                                                         \
        enum { bytes = 0 OF_INPUTS(OF_PLUS_ITEMSIZE, , takes) OF_OUTPUTS(OF_PLUS_ITEMSIZE, , fixed) };\
        _Alignas(64) char spare[OF_HOISTED_BLOCK * bytes];                                         \
        of_run_hoisted(&loops, n, operands, singles, spare);                                       \
    }                                                                                              \
    static void loop_##function(ptrdiff_t n, char *const *operands)                                \
    {                                                                                              \
        of_hoisted_##function(n, operands, 0);                                                     \
    }                                                                                              \
    static void loop_##function##_with_singles(ptrdiff_t n, char *const *operands)                 \
    {                                                                                              \
        of_hoisted_##function(n, operands + 1, *(const uint64_t *)operands[0]);                    \
    }

#endif
