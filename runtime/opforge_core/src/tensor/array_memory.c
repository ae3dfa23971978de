/* NumPy's allocator for the arrays that an external op makes, which share the tensors' blocks. */
#include "tensor/blocks.h"
#include "tensor/storage.h"

/* It lies just before the data, since NumPy's own idea of a freed array's size may be wrong. */
typedef struct {
    char *block;
    size_t nbytes;
} Header;

_Static_assert(sizeof(Header) <= _Alignof(max_align_t), "aligning the data must leave room for it");

static Header *header_of(void *data) { return (Header *)data - 1; }

/* NumPy may have released the GIL, which only large blocks need. */
static void *allocate(size_t nbytes, bool zeroed)
{
    if (nbytes > PY_SSIZE_T_MAX)
        return NULL;
    size_t size = nbytes + BLOCK_ALIGNMENT;
    bool is_large = size >= LARGE_BLOCK_BYTES;
    PyGILState_STATE state = is_large ? PyGILState_Ensure() : PyGILState_LOCKED;
    char *block = block_acquire(size, zeroed);
    if (is_large)
        PyGILState_Release(state);
    if (!block)
        return NULL;
    char *data = block + BLOCK_ALIGNMENT - (uintptr_t)block % BLOCK_ALIGNMENT;
    *header_of(data) = (Header){block, nbytes};
    ask_for_huge_pages(data, (Py_ssize_t)nbytes);
    return data;
}

static void *array_malloc(void *Py_UNUSED(context), size_t nbytes) { return allocate(nbytes, false); }

static void *array_calloc(void *Py_UNUSED(context), size_t count, size_t itemsize)
{
    size_t nbytes;
    return __builtin_mul_overflow(count, itemsize, &nbytes) ? NULL : allocate(nbytes, true);
}

static void array_free(void *Py_UNUSED(context), void *data, size_t Py_UNUSED(nbytes))
{
    if (!data)
        return;
    size_t size = header_of(data)->nbytes + BLOCK_ALIGNMENT;
    bool is_large = size >= LARGE_BLOCK_BYTES;
    PyGILState_STATE state = is_large ? PyGILState_Ensure() : PyGILState_LOCKED;
    block_release(header_of(data)->block, size);
    if (is_large)
        PyGILState_Release(state);
}

static void *array_realloc(void *context, void *data, size_t nbytes)
{
    void *moved = allocate(nbytes, false);
    if (moved && data) {
        memcpy(moved, data, Py_MIN(nbytes, header_of(data)->nbytes));
        array_free(context, data, 0);
    }
    return moved;
}

int allocate_arrays_from_blocks(void)
{
    static PyDataMem_Handler handler = {
        "opforge", 1, {NULL, array_malloc, array_calloc, array_realloc, array_free}};
    static PyObject *capsule;
    if (!capsule && !(capsule = PyCapsule_New(&handler, "mem_handler", NULL)))
        return -1;
    return discard(PyDataMem_SetHandler(capsule));
}
