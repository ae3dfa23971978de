/* What the schedule's kernels share. It follows a device's prelude, and then primitives.h.
 * The prelude defines OF_DEFERS_WIDENING, and:
 *   OF_KERNEL                       what stands before a kernel's name
 *   OF_TABLE, OF_WORD(i)            a kernel's last parameter, and a word of it
 *   OF_GLOBAL, OF_LOCAL             what stands before a pointer to a buffer, or to shared memory
 *   OF_SHARED                       what declares shared memory
 *   OF_THREAD, OF_THREADS           a thread's number in its block, and how many that has
 *   OF_BLOCK, OF_BLOCKS             likewise for a block
 *   OF_BARRIER()                    for a block's threads, and for their writes to either memory
 *   OF_WARP, OF_SHUFFLE(x, thread)  another thread's uint32_t, within a warp; 0 if there are none
 *   OF_RAISE(flag)                  sets the uint32_t that it points to, from any thread
 *   OF_UNROLLED, OF_ROLLED          what stands before a loop
 */

/* A call would need a stack, for the address of the slow path. */
#undef OF_FALLBACK
#define OF_FALLBACK OF_INLINE

#define OF_MOST_THREADS 256
#define OF_ALIGNED(bytes) __attribute__((aligned(bytes)))

OF_INLINE int64_t of_least(int64_t a, int64_t b) { return a < b ? a : b; }

/* Of numbers that aren't negative. A GPU divides 32 bits several times faster. */
OF_INLINE int64_t of_quotient(int64_t a, int64_t b)
{
    return (a | b) >> 32 ? (int64_t)((uint64_t)a / (uint64_t)b) : (int64_t)((uint32_t)a / (uint32_t)b);
}

/* The threads that share one fold, and each one's place among them. All of a block's threads must
   call what takes a team, together. */
typedef struct {
    int lane, lanes; /* a power of two */
    int pitch;       /* from a lane's thread to the next lane's */
    OF_LOCAL uint32_t *room; /* for one state from each thread of the block */
} of_team;

/* A part of the team with a few of `count` elements for each thread. */
OF_INLINE of_team of_squad(of_team team, int64_t count)
{
    while (team.lanes > 1 && 4 * team.lanes > count)
        team.lanes /= 2;
    team.lane &= team.lanes - 1;
    return team;
}

/* A negative index counts from the end. */
OF_INLINE int64_t of_wrapped(int64_t index, int64_t length) { return index < 0 ? index + length : index; }
OF_INLINE bool of_is_within(int64_t index, int64_t length) { return (uint64_t)index < (uint64_t)length; }
OF_INLINE int64_t of_zero_unless(bool condition, int64_t index) { return condition ? index : 0; }

/* The largest power of two that divides a number of bytes, up to those of the widest load. */
#define OF_ALIGNMENT(bytes) (((bytes) | 16) & -((bytes) | 16))

/* Neighbouring elements, which one instruction moves if all are present, contiguous and aligned. */
#define OF_DEFINE_GROUP(group, type, width)                                                        \
    typedef struct OF_ALIGNED(OF_ALIGNMENT(width * sizeof(type))) {                                \
        type at[width];                                                                            \
    } group;                                                                                       \
                                                                                                   \
    OF_INLINE bool group##_is_whole(OF_GLOBAL char *start, int64_t step, int count)                \
    {                                                                                              \
        return count == width && step == sizeof(type) &&                                           \
               (size_t)start % OF_ALIGNMENT(width * sizeof(type)) == 0;                            \
    }                                                                                              \
                                                                                                   \
    OF_INLINE group group##_load(OF_GLOBAL char *start, int64_t step, int count)                   \
    {                                                                                              \
        group own = {0};                                                                           \
        if (group##_is_whole(start, step, count))                                                  \
            own = *(OF_GLOBAL group *)start;                                                       \
        else                                                                                       \
            OF_UNROLLED for (int i = 0; i < width; i++)                                            \
                if (i < count)                                                                     \
                    own.at[i] = *(OF_GLOBAL type *)(start + i * step);                             \
        return own;                                                                                \
    }                                                                                              \
                                                                                                   \
    OF_INLINE void group##_store(OF_GLOBAL char *start, int64_t step, int count, group own)        \
    {                                                                                              \
        if (group##_is_whole(start, step, count))                                                  \
            *(OF_GLOBAL group *)start = own;                                                       \
        else                                                                                       \
            OF_UNROLLED for (int i = 0; i < width; i++)                                            \
                if (i < count)                                                                     \
                    *(OF_GLOBAL type *)(start + i * step) = own.at[i];                             \
    }

#define OF_WORDS_OF(type) ((int)(sizeof(type) + 3) / 4)

/* The levels of one thread's pairwise tree. Beyond them it adds whole trees one after another. */
#define OF_LEVELS(state) (sizeof(state) <= 16 ? 8 : 5)

/* For the struct `state`, given state_combined(left, right). */
#define OF_DEFINE_FOLD(state)                                                                      \
    /* The state of another lane, among the same aligned `span` of them. */                        \
    OF_INLINE state state##_of_lane(of_team team, state own, int lane, int span)                   \
    {                                                                                              \
        union {                                                                                    \
            uint32_t words[OF_WORDS_OF(state)];                                                    \
            state whole;                                                                           \
        } moved = {{0}};                                                                           \
        moved.whole = own;                                                                         \
        const int thread = OF_THREAD + (lane - team.lane) * team.pitch;                            \
        if (OF_WARP && span * team.pitch <= OF_WARP) {                                             \
            OF_UNROLLED for (int i = 0; i < OF_WORDS_OF(state); i++)                               \
                moved.words[i] = OF_SHUFFLE(moved.words[i], thread);                               \
            return moved.whole;                                                                    \
        }                                                                                          \
        OF_UNROLLED for (int i = 0; i < OF_WORDS_OF(state); i++)                                   \
            team.room[i * OF_MOST_THREADS + OF_THREAD] = moved.words[i];                           \
        OF_BARRIER();                                                                              \
        OF_UNROLLED for (int i = 0; i < OF_WORDS_OF(state); i++)                                   \
            moved.words[i] = team.room[i * OF_MOST_THREADS + thread];                              \
        OF_BARRIER();                                                                              \
        return moved.whole;                                                                        \
    }                                                                                              \
                                                                                                   \
    /* Each lane gets the pairwise total of the first `filled` lanes. */                           \
    OF_INLINE state state##_of_team(of_team team, state own, int64_t filled)                       \
    {                                                                                              \
        OF_ROLLED for (int width = 1; width < team.lanes; width *= 2) {                            \
            const state other = state##_of_lane(team, own, team.lane ^ width, 2 * width);          \
            const bool is_upper = team.lane & width;                                               \
            state left = own, right = other;                                                       \
            if (is_upper)                                                                          \
                left = other, right = own;                                                         \
            own = left;                                                                            \
            if ((team.lane & -2 * width) + width < filled)                                         \
                own = state##_combined(left, right);                                               \
        }                                                                                          \
        return own;                                                                                \
    }                                                                                              \
                                                                                                   \
    /* The pairwise total of the first `count`, of up to 8. */                                     \
    OF_INLINE state state##_of_group(state *own, int width, int count)                             \
    {                                                                                              \
        OF_UNROLLED for (int level = 0; level < 3; level++)                                        \
            OF_UNROLLED for (int i = 1 << level; i < width; i += 2 << level)                       \
                if (i < count)                                                                     \
                    own[i - (1 << level)] = state##_combined(own[i - (1 << level)], own[i]);       \
        return own[0];                                                                             \
    }                                                                                              \
                                                                                                   \
    /* A binary counter of partial totals. They shift, since registers can't be indexed. */        \
    typedef struct {                                                                               \
        int pushed;                                                                                \
        state totals[OF_LEVELS(state)];                                                            \
    } state##_tree;                                                                                \
                                                                                                   \
    /* Gives the total of all that was pushed, if this is the last. */                             \
    OF_INLINE state state##_pushed(state##_tree *tree, state next, bool is_last)                   \
    {                                                                                              \
        int carries = is_last ? tree->pushed : tree->pushed & ~(tree->pushed + 1);                 \
        OF_ROLLED for (; carries; carries &= carries - 1) {                                        \
            next = state##_combined(tree->totals[0], next);                                        \
            OF_UNROLLED for (int i = 1; i < OF_LEVELS(state); i++)                                 \
                tree->totals[i - 1] = tree->totals[i];                                             \
        }                                                                                          \
        OF_UNROLLED for (int i = OF_LEVELS(state) - 1; i > 0; i--)                                 \
            tree->totals[i] = tree->totals[i - 1];                                                 \
        tree->totals[0] = next;                                                                    \
        if (++tree->pushed == 1 << OF_LEVELS(state))                                               \
            tree->pushed /= 2;                                                                     \
        return next;                                                                               \
    }
