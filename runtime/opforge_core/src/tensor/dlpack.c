/* NumPy makes and reads the DLPack capsules, but refuses bfloat16. So such a capsule passes through
   NumPy as one of uint16, and has its type code changed on the other side. One of CUDA
   memory likewise passes as the host's. */
#include "tensor/tensor.h"

/* The leading fields of DLPack's DLTensor, with which an unversioned capsule's contents begin. */
typedef struct {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
} Header;

typedef struct {
    uint32_t major, minor;
    void *context, (*deleter)(void *);
    uint64_t flags;
    Header header;
} VersionedHeader;

static Header *header_of(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return PyCapsule_GetPointer(capsule, "dltensor");
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return NULL;
    VersionedHeader *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    return versioned->major == 1 ? &versioned->header : NULL; /* another may have another layout */
}

PyObject *py_recode_capsule(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    unsigned char bits, from, to;
    if (!PyArg_ParseTuple(args, "Obbb", &capsule, &bits, &from, &to))
        return NULL;
    Header *header = header_of(capsule);
    bool matches = header && header->code == from && header->bits == bits && header->lanes == 1;
    if (matches)
        header->code = to;
    return PyBool_FromLong(matches);
}

PyObject *py_relocate_capsule(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    int from, to;
    if (!PyArg_ParseTuple(args, "Oii", &capsule, &from, &to))
        return NULL;
    Header *header = header_of(capsule);
    bool matches = header && header->device_type == from;
    if (matches)
        header->device_type = to;
    return PyBool_FromLong(matches);
}
