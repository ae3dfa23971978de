/* Visiting a loop's steps from the last to the first, as its derivative must, in fixed space.
 *
 * The first pass saves the state before each early step. A later state is computed again from the
 * nearest saved one, and on the way one is saved at each halving of the distance. So n steps cost
 * O(n log n), and no more than n if they are few. */
#ifndef OPFORGE_TAPE_H
#define OPFORGE_TAPE_H

#include "primitives.h"

enum { OF_TAPE_LENGTH = 48, OF_TAPE_EARLY_STEPS = 24 };

typedef struct {
    /* What to do now: load or save the state at `slot`, and then take or undo step `count`. */
    bool loads, saves, is_undoing;
    bool turns; /* the state is the loop's last */
    int slot;
    int64_t count;

    bool has_turned;
    int used;
    int64_t taken, target, saved_at[OF_TAPE_LENGTH];
} of_tape;

/* Moves a tape that starts as zeros. False once the first step is undone. A limit of -1 is none. */
OF_OUT_OF_LINE bool of_wind(of_tape *tape, bool is_running, int64_t limit)
{
    tape->turns = !tape->has_turned && !(is_running && tape->taken != limit);
    if (tape->turns) {
        tape->has_turned = true;
        tape->target = tape->taken;
    }
    tape->loads = tape->turns || tape->is_undoing;
    if (tape->loads) {
        if (--tape->target < 0)
            return false;
        while (tape->saved_at[tape->used - 1] > tape->target)
            tape->used--;
        tape->taken = tape->saved_at[tape->used - 1];
    }
    tape->count = tape->taken++;
    if (tape->has_turned) {
        const int64_t last = tape->saved_at[tape->used - 1], distance = tape->target - last;
        const int room = OF_TAPE_LENGTH - tape->used;
        tape->is_undoing = tape->count == tape->target;
        tape->saves = !tape->loads && !tape->is_undoing && room > 0 &&
                      (distance <= room || tape->count - last >= distance / 2);
    } else {
        tape->saves = tape->used < OF_TAPE_EARLY_STEPS;
    }
    if (tape->saves)
        tape->saved_at[tape->used++] = tape->count;
    tape->slot = tape->used - 1;
    return true;
}

#endif
