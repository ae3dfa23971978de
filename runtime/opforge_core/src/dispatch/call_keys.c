/* A call as a key to its op's memo, which has a view's layout, an external op's shapes, or the
   launch of an op with a signature. */
#include "dispatch/op.h"

void describe_call(const Call *call, Key *key)
{
    key_start(key, QUESTION_OF_KIND);
    key_add_word(key, (int64_t)call->operand_count << 8 | call->signature->dtype);
    for (int i = 0; call->op->count_varies && i < call->op->operand_count; i++)
        key_add_word(key, call->starts[i]);
    for (int i = 0; i < call->operand_count && key_is_valid(key); i++)
        key_add_tensor(key, call->operands[i]);
    for (int i = 0; i < call->op->setting_count; i++)
        key_add_setting(key, call->settings[i]);
}

bool still_describes(const Call *call, const Key *key)
{
    Key now;
    describe_call(call, &now);
    return keys_are_equal(key, &now);
}

PyObject *cached_by_shapes(const Call *call, PyObject *(*work_out)(const Call *))
{
    Key key;
    describe_call(call, &key);
    PyObject *answer = memo_find(call->op->memo, &key);
    if (!answer && (answer = work_out(call)) && still_describes(call, &key))
        memo_keep(&call->op->memo, &key, answer);
    return answer;
}
