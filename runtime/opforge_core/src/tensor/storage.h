/* Memory on a device, and the count of writes to it. */
#ifndef OPFORGE_STORAGE_H
#define OPFORGE_STORAGE_H

#include "core.h"

/* Plug-ins take the numbers from DEVICE_PLUGIN up, in the order in which they load. */
typedef enum { DEVICE_CPU, DEVICE_NUMPY, DEVICE_META, DEVICE_PLUGIN, DEVICE_COUNT = 64 } Device;

static inline bool is_plugin(Device device) { return device >= DEVICE_PLUGIN; }

extern PyObject *device_names[DEVICE_COUNT];

/* An "O&" converter from a device's name. It loads a plug-in when first named. */
int device_converter(PyObject *object, void *device);

/* Apart from its storage, so that a packed saved value can watch it without keeping the memory. */
typedef struct {
    Py_ssize_t references;
    uint64_t writes;
} Version;

typedef struct Storage {
    PyObject_VAR_HEAD
    char *data; /* NULL on meta and on a plug-in */
    unsigned long long gpu_address; /* 0 until its memory is shared with another library */
    Py_ssize_t nbytes;
    Device device;
    Version *version; /* made when first watched */
    void *allocation; /* what to free, if the data is ours and not inline */
    PyObject *owner;  /* the ndarray, if the data is borrowed; a plug-in's buffer; a copy's source */
    bool exported;    /* an ndarray of it has been given out, whose writes can't be seen */
    /* A list of the deferred copies of this storage, and a deferred copy's own place in one. */
    struct Storage *first_copy, *next_copy, **place;
    _Alignas(16) char inline_data[];
} Storage;

extern PyTypeObject StorageType;

/* For large memory that is yet to be written, whose page faults would cost more than most kernels. */
void ask_for_huge_pages(char *data, Py_ssize_t nbytes);

Storage *storage_new(Py_ssize_t nbytes, Device device);
Storage *storage_borrow(char *data, Py_ssize_t nbytes, Device device, PyObject *owner);

/* While a thread has a lender, its new storages on cpu of at least LENT_BYTES borrow their memory.
   That is a function from a size to an owner, an address and whether the pages are untouched; or
   NULL. Returns the one before. */
enum { LENT_BYTES = 128 << 10 };
PyObject *storage_set_lender(PyObject *lender);

/* Whether its memory is the host's, and can be reached only through it. */
bool storage_owns_memory(const Storage *storage);

/* A deferred copy reads its source's memory until either is about to be written or exported. */
static inline bool storage_can_defer_copy(const Storage *storage)
{
    return storage->device == DEVICE_CPU && !storage->exported && storage_owns_memory(storage);
}
Storage *storage_deferred_copy(Storage *source);
/* Give 1 before a loop reads a deferred copy without the GIL, and -1 before it takes the GIL back.
   Making a copy waits for such loops, since the source may be written or freed next. */
void storage_count_copy_reader(int change);
int storage_make_copies(Storage *storage);
/* Before a write or an export. */
static inline int storage_unshare(Storage *storage)
{
    return storage->first_copy || storage->place ? storage_make_copies(storage) : 0;
}

/* A new reference to the storage's version, or NULL with MemoryError. */
Version *storage_watch(Storage *storage);
void version_release(Version *version);

static inline void storage_note_write(Storage *storage)
{
    if (storage->version)
        storage->version->writes++;
}

#endif
