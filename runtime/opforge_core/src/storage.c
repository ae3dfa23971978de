#include "storage.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

enum {
    INLINE_BYTES = 256, /* small data shares the object's allocation */
    CACHE_LINE = 64,
    PAGE = 4096,
    HUGE_PAGE_BYTES = 4 << 20,
};

PyObject *device_names[DEVICE_COUNT];

int device_converter(PyObject *object, void *device)
{
    bool is_text = PyUnicode_Check(object);
    for (int i = 0; is_text && i < DEVICE_COUNT; i++) {
        if (PyUnicode_Compare(object, device_names[i]) == 0) {
            *(Device *)device = (Device)i;
            return 1;
        }
    }
    PyErr_Format(is_text ? PyExc_ValueError : PyExc_TypeError,
                 "unknown device %R; the devices are 'cpu', 'numpy' and 'meta'", object);
    return 0;
}

static Storage *storage_allocate(Py_ssize_t inline_bytes, Py_ssize_t nbytes, Device device)
{
    Storage *storage = PyObject_NewVar(Storage, &StorageType, inline_bytes);
    if (!storage)
        return NULL;
    storage->data = NULL;
    storage->nbytes = nbytes;
    storage->device = device;
    storage->version = NULL;
    storage->allocation = NULL;
    storage->owner = NULL;
    return storage;
}

static char *align_up(void *pointer, uintptr_t alignment)
{
    return (char *)pointer + (-(uintptr_t)pointer & (alignment - 1));
}

Storage *storage_new(Py_ssize_t nbytes, Device device)
{
    bool is_inline = device != DEVICE_META && nbytes <= INLINE_BYTES;
    Storage *storage = storage_allocate(is_inline ? nbytes : 0, nbytes, device);
    if (!storage || device == DEVICE_META)
        return storage;
    if (is_inline) {
        storage->data = storage->inline_data;
        return storage;
    }
    /* Python's raw allocator, so that tracemalloc sees tensors. */
    storage->allocation = PyMem_RawMalloc((size_t)nbytes + CACHE_LINE);
    if (!storage->allocation) {
        Py_DECREF(storage);
        PyErr_Format(PyExc_MemoryError, "cannot allocate %zd bytes for a tensor", nbytes);
        return NULL;
    }
    storage->data = align_up(storage->allocation, CACHE_LINE);
#ifdef MADV_HUGEPAGE
    if (nbytes >= HUGE_PAGE_BYTES) /* page faults would otherwise cost more than most kernels */
        madvise(align_up(storage->data, PAGE), (size_t)nbytes - PAGE, MADV_HUGEPAGE);
#endif
    return storage;
}

Storage *storage_borrow(char *data, Py_ssize_t nbytes, Device device, PyObject *owner)
{
    Storage *storage = storage_allocate(0, nbytes, device);
    if (storage) {
        storage->data = data;
        storage->owner = Py_NewRef(owner);
    }
    return storage;
}

Version *storage_watch(Storage *storage)
{
    if (!storage->version) {
        if (!(storage->version = PyMem_Malloc(sizeof(Version))))
            return (Version *)PyErr_NoMemory();
        *storage->version = (Version){.references = 1};
    }
    storage->version->references++;
    return storage->version;
}

void version_release(Version *version)
{
    if (version && --version->references == 0)
        PyMem_Free(version);
}

static void storage_dealloc(Storage *storage)
{
    version_release(storage->version);
    if (storage->allocation)
        PyMem_RawFree(storage->allocation);
    Py_XDECREF(storage->owner);
    PyObject_Free(storage);
}

PyTypeObject StorageType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.Storage",
    .tp_basicsize = sizeof(Storage),
    .tp_itemsize = 1,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)storage_dealloc,
};
