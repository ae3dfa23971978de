/* Memory on a device, and the count of writes to it. */
#ifndef OPFORGE_STORAGE_H
#define OPFORGE_STORAGE_H

#include "core.h"

typedef enum { DEVICE_CPU, DEVICE_NUMPY, DEVICE_META, DEVICE_COUNT } Device;

extern PyObject *device_names[DEVICE_COUNT];

/* An "O&" converter from a device's name. */
int device_converter(PyObject *object, void *device);

/* Apart from its storage, so that a packed saved value can watch it without keeping the memory. */
typedef struct {
    Py_ssize_t references;
    uint64_t writes;
} Version;

typedef struct {
    PyObject_VAR_HEAD
    char *data; /* NULL on meta */
    Py_ssize_t nbytes;
    Device device;
    Version *version; /* made when first watched */
    void *allocation; /* what to free, if the data is ours and not inline */
    PyObject *owner;  /* the ndarray, if the data is borrowed */
    _Alignas(16) char inline_data[];
} Storage;

extern PyTypeObject StorageType;

Storage *storage_new(Py_ssize_t nbytes, Device device);
Storage *storage_borrow(char *data, Py_ssize_t nbytes, Device device, PyObject *owner);

/* A new reference to the storage's version, or NULL with MemoryError. */
Version *storage_watch(Storage *storage);
void version_release(Version *version);

static inline void storage_note_write(Storage *storage)
{
    if (storage->version)
        storage->version->writes++;
}

#endif
