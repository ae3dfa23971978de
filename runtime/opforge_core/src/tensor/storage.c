#include "tensor/storage.h"

#include <pthread.h>
#include <stdatomic.h>
#include <structmember.h>
#include <time.h>

#include "tensor/blocks.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

enum {
    INLINE_BYTES = 256, /* small data shares the object's allocation */
    TRACE_DOMAIN = 0,   /* Python's own, in tracemalloc */
    PAGE = 4096,
    HUGE_PAGE_BYTES = 4 << 20,
    MOST_NESTED_FREES = 8,
};

PyObject *device_names[DEVICE_COUNT];

/* The device's number, or else the first free one. */
static int find_device(PyObject *name)
{
    int i = 0;
    while (i < DEVICE_COUNT && device_names[i] && PyUnicode_Compare(name, device_names[i]) != 0)
        i++;
    return i;
}

int device_converter(PyObject *object, void *device)
{
    int found = PyUnicode_Check(object) ? find_device(object) : DEVICE_COUNT;
    if (found == DEVICE_COUNT || !device_names[found]) {
        if (discard(call_back("load_plugin", "(O)", object)) < 0)
            return 0;
        /* Again, since another thread may have added devices meanwhile. */
        if ((found = find_device(object)) == DEVICE_COUNT)
            return PyErr_Format(PyExc_RuntimeError, "at most %d devices", DEVICE_COUNT) != NULL;
        if (!device_names[found] && !(device_names[found] = PyUnicode_FromObject(object)))
            return 0;
    }
    *(Device *)device = (Device)found;
    return 1;
}

static Storage *storage_allocate(Py_ssize_t inline_bytes, Py_ssize_t nbytes, Device device)
{
    Storage *storage = PyObject_NewVar(Storage, &StorageType, inline_bytes);
    if (!storage)
        return NULL;
    storage->data = NULL;
    storage->gpu_address = 0;
    storage->nbytes = nbytes;
    storage->device = device;
    storage->version = NULL;
    storage->allocation = NULL;
    storage->owner = NULL;
    storage->exported = false;
    storage->first_copy = storage->next_copy = NULL;
    storage->place = NULL;
    return storage;
}

static char *align_up(void *pointer, uintptr_t alignment)
{
    return (char *)pointer + (-(uintptr_t)pointer & (alignment - 1));
}

void ask_for_huge_pages(char *data, Py_ssize_t nbytes)
{
    if (nbytes < HUGE_PAGE_BYTES || !data)
        return;
#ifdef MADV_HUGEPAGE
    madvise(align_up(data, PAGE), (size_t)nbytes - PAGE, MADV_HUGEPAGE);
#endif
}

static _Thread_local PyObject *current_lender;

PyObject *storage_set_lender(PyObject *lender)
{
    PyObject *before = current_lender;
    current_lender = lender;
    return before;
}

static Storage *borrow_from_lender(Py_ssize_t nbytes)
{
    PyObject *loan = PyObject_CallFunction(current_lender, "n", nbytes), *owner;
    unsigned long long address;
    int is_new;
    Storage *storage = NULL;
    if (loan && PyArg_ParseTuple(loan, "OKp", &owner, &address, &is_new) &&
        (storage = storage_borrow((char *)(uintptr_t)address, nbytes, DEVICE_CPU, owner)) && is_new)
        ask_for_huge_pages(storage->data, nbytes);
    Py_XDECREF(loan);
    return storage;
}

static int acquire_block(Storage *storage)
{
    size_t nbytes = (size_t)storage->nbytes;
    if (!(storage->allocation = block_acquire(nbytes + BLOCK_ALIGNMENT, false)))
        return discard(PyErr_Format(PyExc_MemoryError, "cannot allocate %zu bytes for a tensor", nbytes));
    (void)PyTraceMalloc_Track(TRACE_DOMAIN, (uintptr_t)storage->allocation, nbytes + BLOCK_ALIGNMENT);
    storage->data = align_up(storage->allocation, BLOCK_ALIGNMENT);
    FORBID_ACCESS(storage->allocation, nbytes + BLOCK_ALIGNMENT);
    ALLOW_ACCESS(storage->data, nbytes);
    ask_for_huge_pages(storage->data, storage->nbytes);
    return 0;
}

Storage *storage_new(Py_ssize_t nbytes, Device device)
{
    if (nbytes >= LENT_BYTES && device == DEVICE_CPU && current_lender)
        return borrow_from_lender(nbytes);
    bool is_inline = device < DEVICE_META && nbytes <= INLINE_BYTES;
    Storage *storage = storage_allocate(is_inline ? nbytes : 0, nbytes, device);
    if (!storage || device == DEVICE_META)
        return storage;
    if (is_plugin(device)) {
        if (!(storage->owner = call_back("allocate_buffer", "(On)", device_names[device], nbytes)))
            Py_CLEAR(storage);
        return storage;
    }
    if (is_inline) {
        storage->data = storage->inline_data;
        return storage;
    }
    if (acquire_block(storage) < 0)
        Py_CLEAR(storage);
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

/* An external op's result is such an array. */
static bool is_sole_array(PyObject *owner)
{
    return PyArray_CheckExact(owner) && Py_REFCNT(owner) == 1 &&
           PyArray_CHKFLAGS((PyArrayObject *)owner, NPY_ARRAY_OWNDATA | NPY_ARRAY_WRITEABLE) &&
           !((PyArrayObject_fields *)owner)->weakreflist;
}

bool storage_owns_memory(const Storage *storage)
{
    return !storage->owner || (!is_plugin(storage->device) && is_sole_array(storage->owner));
}

Storage *storage_deferred_copy(Storage *source)
{
    Storage *copy = storage_borrow(source->data, source->nbytes, source->device, (PyObject *)source);
    if (!copy)
        return NULL;
    if ((copy->next_copy = source->first_copy))
        copy->next_copy->place = &copy->next_copy;
    *(copy->place = &source->first_copy) = copy;
    return copy;
}

static void leave_source(Storage *copy)
{
    if ((*copy->place = copy->next_copy))
        copy->next_copy->place = copy->place;
    copy->place = NULL;
}

static atomic_int copy_readers;

static void forget_copy_readers(void) { copy_readers = 0; }

void storage_count_copy_reader(int change)
{
    static bool watches_forks; /* the first call has the GIL */
    if (change > 0 && !watches_forks)
        watches_forks = pthread_atfork(NULL, NULL, forget_copy_readers) == 0;
    copy_readers += change;
}

/* Somebody else holds the source, so letting go of it runs no code. */
static int make_copy(Storage *copy)
{
    const char *values = copy->data;
    if (acquire_block(copy) < 0)
        return -1;
    memcpy(copy->data, values, (size_t)copy->nbytes);
    /* Readers end without the GIL, and none can start while we hold it. */
    while (copy_readers)
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    leave_source(copy);
    Py_CLEAR(copy->owner);
    return 0;
}

int storage_make_copies(Storage *storage)
{
    while (storage->first_copy)
        if (make_copy(storage->first_copy) < 0)
            return -1;
    if (storage->place && Py_REFCNT(storage->owner) == 1) /* the memory is its alone */
        leave_source(storage);
    return storage->place ? make_copy(storage) : 0;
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

/* An owner may borrow from another storage in turn, as after each round trip through DLPack. Beyond
   a small depth such a chain is freed in a loop, with `allocation` for a link. */
static void free_with_owner(Storage *storage)
{
    static _Thread_local Storage *waiting;
    static _Thread_local int depth;
    storage->allocation = waiting;
    waiting = storage;
    if (depth == MOST_NESTED_FREES)
        return;
    depth++;
    while ((storage = waiting)) {
        waiting = storage->allocation;
        Py_DECREF(storage->owner);
        PyObject_Free(storage);
    }
    depth--;
}

static void storage_dealloc(Storage *storage)
{
    version_release(storage->version);
    if (storage->place)
        leave_source(storage);
    if (storage->allocation) {
        (void)PyTraceMalloc_Untrack(TRACE_DOMAIN, (uintptr_t)storage->allocation);
        block_release(storage->allocation, (size_t)storage->nbytes + BLOCK_ALIGNMENT);
    }
    if (storage->owner)
        free_with_owner(storage);
    else
        PyObject_Free(storage);
}

static PyMemberDef storage_members[] = {
    {"owner", T_OBJECT, offsetof(Storage, owner), READONLY, NULL},
    {"gpu_address", T_ULONGLONG, offsetof(Storage, gpu_address), 0, NULL},
    {0},
};

PyTypeObject StorageType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.Storage",
    .tp_basicsize = sizeof(Storage),
    .tp_itemsize = 1,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)storage_dealloc,
    .tp_members = storage_members,
};
