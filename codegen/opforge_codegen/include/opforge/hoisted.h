/* A kernel in two loops: one for what depends only on its parameters, and one for the rest.
 * Parameters arrive as arrays like any operand, and from a ufunc or vmap they may really vary. */
#ifndef OPFORGE_HOISTED_H
#define OPFORGE_HOISTED_H

#include "loops.h"

enum { OF_HOISTED_BLOCK = 256, OF_MOST_HOISTED = 16 };

typedef struct {
    of_loop once; /* from the parameters to the values */
    of_loop each; /* takes the kernel's inputs, the values, and the kernel's outputs */
    int parameters, inputs, values, count;
    uint8_t places[OF_MOST_OPERANDS];    /* of the parameters, among the inputs */
    uint8_t itemsizes[OF_MOST_OPERANDS]; /* of the `count` operands of `each` */
} of_hoisted;

/* `spare` has room for a block of every value. */
OF_OUT_OF_LINE void of_run_hoisted(const of_hoisted *loops, ptrdiff_t n, char *const *operands,
                                   char *spare)
{
    char *once[OF_MOST_OPERANDS], *each[OF_MOST_OPERANDS];
    const int inputs = loops->inputs, values = loops->values;
    bool varies = false;
    for (int i = 0; n && i < loops->parameters; i++) {
        const char *array = operands[loops->places[i]];
        size_t size = loops->itemsizes[loops->places[i]];
        varies = varies || __builtin_memcmp(array, array + size, (size_t)(n - 1) * size) != 0;
    }
    for (int i = 0; i < values; spare += OF_HOISTED_BLOCK * loops->itemsizes[inputs + i++])
        once[loops->parameters + i] = each[inputs + i] = spare;
    for (ptrdiff_t start = 0; start < n; start += OF_HOISTED_BLOCK) {
        ptrdiff_t length = n - start < OF_HOISTED_BLOCK ? n - start : OF_HOISTED_BLOCK;
        for (int i = 0; i < loops->count; i++)
            if (i < inputs || i >= inputs + values)
                each[i] = operands[i < inputs ? i : i - values] + start * loops->itemsizes[i];
        for (int i = 0; i < loops->parameters; i++)
            once[i] = each[loops->places[i]];
        if (varies || !start)
            loops->once(varies ? length : 1, once);
        for (int i = inputs; !varies && !start && i < inputs + values; i++) {
            size_t total = (size_t)length * loops->itemsizes[i];
            for (size_t done = loops->itemsizes[i]; done < total; done *= 2)
                __builtin_memcpy(each[i] + done, each[i], done < total - done ? done : total - done);
        }
        loops->each(length, each);
    }
}

/* `fixed` is what `once` gives. The last arguments are the parameters' places among the inputs. */
#define OF_HOISTED_LOOP(function, takes, gives, once, fixed, each, ...)                            \
    static void loop_##function(ptrdiff_t n, char *const *operands)                                \
    {                                                                                              \
        enum {                                                                                     \
            inputs = 0 OF_INPUTS(OF_PLUS_ONE, , takes),                                            \
            values = 0 OF_OUTPUTS(OF_PLUS_ONE, , fixed),                                           \
            outputs = 0 OF_OUTPUTS(OF_PLUS_ONE, , gives),                                          \
        };                                                                                         \
        static const of_hoisted loops = {                                                          \
            loop_##once, loop_##each, OF_COUNT(__VA_ARGS__), inputs, values,                       \
            inputs + values + outputs, {__VA_ARGS__},                                              \
            {OF_INPUTS(OF_ITEMSIZE, , takes) OF_OUTPUTS(OF_ITEMSIZE, , fixed)                      \
             OF_OUTPUTS(OF_ITEMSIZE, , gives)},                                                    \
        };                                                                                         \
        _Alignas(64) char spare[OF_HOISTED_BLOCK * (0 OF_OUTPUTS(OF_PLUS_ITEMSIZE, , fixed))];     \
        of_run_hoisted(&loops, n, operands, spare);                                                \
    }

#endif
