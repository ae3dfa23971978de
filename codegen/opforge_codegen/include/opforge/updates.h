/* The schedule for a function with a slow path that may update several arrays in place, as an
 * optimiser's step does. OF_SLOW_PATH_LOOP would copy each of them, since it reads a rare element's
 * inputs a second time. This one leaves that element's outputs as they are until then. */
#ifndef OPFORGE_UPDATES_H
#define OPFORGE_UPDATES_H

#include "loops.h"

#define OF_STORE_UNLESS_RARE(value, array, dtype)                                                  \
    of_store_##dtype(array, i, of_select_##dtype(slow_path.needed, of_load_##dtype(array, i), value));

#define OF_MOVE_ON(count, array, dtype) array += count;
#define OF_LISTED(with, array, dtype) (char *)array,

/* For real arrays and several results. */
#define OF_UPDATING_LOOP(function, takes, gives, lanes, flag)                                      \
    OF_DEFINE_REDO(function, takes, gives, flag)                                                   \
    static void block_##function(ptrdiff_t left, char *const *operands)                            \
    {                                                                                              \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        while (left) {                                                                             \
            const ptrdiff_t n = left < OF_SLOW_PATH_BLOCK ? left : OF_SLOW_PATH_BLOCK;             \
            of_##flag rare[OF_SLOW_PATH_BLOCK], any_rare = !OF_HAS_VECTORS;                        \
            OF_VECTORIZE                                                                           \
            for (ptrdiff_t i = 0; i < OF_HAS_VECTORS * OF_PADDED(n, lanes); i++) {                 \
                of_slow_path slow_path = {.enabled = false};                                       \
                OF_STEP_WITH(OF_STORE_UNLESS_RARE, function, gives, OF_INPUTS(OF_LOAD, i, takes),  \
                             &slow_path)                                                           \
                any_rare |= rare[i] = of_select_##flag(slow_path.needed, 1, 0);                    \
            }                                                                                      \
            if (any_rare) {                                                                        \
                char *const arrays[] = {OF_INPUTS(OF_LISTED, , takes) OF_OUTPUTS(OF_LISTED, , gives)}; \
                redo_##function(n, arrays, OF_HAS_VECTORS ? rare : NULL);                          \
            }                                                                                      \
            OF_INPUTS(OF_MOVE_ON, n, takes)                                                        \
            OF_OUTPUTS(OF_MOVE_ON, n, gives)                                                       \
            left -= n;                                                                             \
        }                                                                                          \
    }                                                                                              \
    OF_LOOP_ON_BLOCKS(function, takes, gives, lanes, false)

#endif
