/* Answers that depend on shapes and settings, but on no values. On small input, working one out in
   Python costs more than the op does, so recent ones are kept. */
#ifndef OPFORGE_MEMO_H
#define OPFORGE_MEMO_H

#include "tensor/tensor.h"

enum { KEY_WORDS = 192, KEY_TENSORS = 32 };

/* A question, as numbers. It holds no object, and tells 1 from 1.0 and True, and 0.0 from -0.0. */
typedef struct {
    int length; /* above KEY_WORDS if something had no description, or too long a one */
    int tensor_count;
    uint64_t hash;
    Tensor *tensors[KEY_TENSORS]; /* borrowed, in the order in which they were described */
    int64_t words[KEY_WORDS];
} Key;

static inline bool key_is_valid(const Key *key) { return key->length <= KEY_WORDS; }

static inline void key_add_word(Key *key, int64_t word)
{
    if (key->length < KEY_WORDS)
        key->words[key->length] = word;
    key->length += key_is_valid(key);
    key->hash = (key->hash << 7 | key->hash >> 57) + (uint64_t)word * 0x9E3779B97F4A7C15u;
}

static inline void key_start(Key *key, int64_t word)
{
    key->length = key->tensor_count = 0;
    key->hash = 0;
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
/* Whether this was asked a short while ago. What is costly to keep can wait for that. */
bool memo_is_repeat(Memo **memo, const Key *key);
/* It keeps nothing if memory is short. */
void memo_keep(Memo **memo, const Key *key, PyObject *answer);
int memo_traverse(const Memo *memo, visitproc visit, void *arg);
void memo_clear(Memo **memo);

#endif
