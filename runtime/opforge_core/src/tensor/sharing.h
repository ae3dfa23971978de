/* Reading a tensor's memory without copying it. See storage_deferred_copy. */
#ifndef OPFORGE_SHARING_H
#define OPFORGE_SHARING_H

#include "tensor/tensor.h"

/* tensor.c */
/* Whether it has each element of its storage once, with no axis reversed. */
bool fills_storage(const Tensor *tensor);
/* Not of a part, which would keep all of its storage alive. */
static inline bool can_defer_copy(const Tensor *tensor)
{
    return storage_can_defer_copy(tensor->storage) && fills_storage(tensor);
}
Tensor *tensor_deferred_copy(const Tensor *tensor);

/* interop.c. A read-only array for the length of a call, which doesn't count as an export. */
PyObject *tensor_read_as_array(Tensor *tensor);

#endif
