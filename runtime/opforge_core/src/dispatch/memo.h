/* Answers that depend on shapes and settings, but on no values. On small input, working one out in
   Python costs more than the op does, so recent ones are kept. */
#ifndef OPFORGE_MEMO_H
#define OPFORGE_MEMO_H

#include "tensor/tensor.h"

enum { KEY_WORDS = 192, KEY_TENSORS = 32 };
enum { CALLS_BEFORE_SCRIPT = 8 }; /* writing one costs about what this many replays save */

/* A question, as numbers. It holds no object, and tells 1 from 1.0 and True, and 0.0 from -0.0. */
typedef struct {
    int length; /* above KEY_WORDS if something had no description, or too long a one */
    int tensor_count;
    Tensor *tensors[KEY_TENSORS]; /* borrowed, in the order in which they were described */
    int64_t words[KEY_WORDS];
} Key;

static inline bool key_is_valid(const Key *key) { return key->length <= KEY_WORDS; }

static inline void key_add_word(Key *key, int64_t word)
{
    if (key->length < KEY_WORDS)
        key->words[key->length++] = word;
    else
        key->length = KEY_WORDS + 1;
}

static inline void key_start(Key *key, int64_t word)
{
    key->length = key->tensor_count = 0;
    key_add_word(key, word);
}

/* None of these runs Python code, or fails. */
void key_add_tensor(Key *key, Tensor *tensor);
/* A setting, a tensor, or a tuple or list of them. */
void key_add_value(Key *key, PyObject *value);
/* A tensor in a setting counts with its values, and so has no description. */
void key_add_setting(Key *key, PyObject *value);
bool keys_are_equal(const Key *a, const Key *b);

/* A table of bounded size; NULL while it is empty. The GIL guards it. */
typedef struct Memo Memo;

/* A new reference, or NULL with no error set. */
PyObject *memo_find(const Memo *memo, const Key *key);
/* Notes a question that had no answer, and gives how often it has come lately. What is costly to
   keep can wait until that is likely to repay it. */
int memo_count_miss(Memo **memo, const Key *key);
/* It keeps nothing if memory is short. */
void memo_keep(Memo **memo, const Key *key, PyObject *answer);
int memo_traverse(const Memo *memo, visitproc visit, void *arg);
void memo_clear(Memo **memo);
/* For tests: every op's next call is as its first was. */
PyObject *py_forget_calls(PyObject *module, PyObject *ignored);

#endif
