/* The part of XLA's foreign function interface that the handler uses, at version 0.3.

   Declared here so that opforge builds without JAX. Each of XLA's structs starts with its size and
   a list of extensions, and grows only at its end while the major version stays. */
#ifndef OPFORGE_XLA_FFI_H
#define OPFORGE_XLA_FFI_H

#include <stddef.h>
#include <stdint.h>

enum { FFI_MAJOR = 0, FFI_MINOR = 3 };
enum { FFI_METADATA_EXTENSION = 1, FFI_STRING_ATTRIBUTE = 4, FFI_UNKNOWN_ERROR = 2 };

typedef struct {
    size_t size;
    int kind;
    void *next;
} FfiExtension;

typedef struct {
    size_t size;
    FfiExtension *extensions;
} FfiHeader;

typedef struct {
    FfiHeader header;
    int major, minor;
} FfiVersion;

/* XLA sends this in place of a call, when the handler is registered. */
typedef struct {
    FfiExtension extension;
    struct {
        size_t size;
        FfiVersion version;
        uint32_t traits;
    } *answer;
} FfiQuery;

typedef struct FfiError FfiError;

typedef struct {
    FfiHeader header;
    const char *message;
    int code;
} FfiErrorRequest;

typedef struct {
    FfiHeader header;
    FfiVersion version;
    const void *internal;
    FfiError *(*make_error)(FfiErrorRequest *request);
} FfiApi;

/* Dense, in the layout that the call asked for. */
typedef struct {
    FfiHeader header;
    int element_type;
    char *data;
    int64_t rank, *dims;
} FfiBuffer;

typedef struct {
    FfiHeader header;
    int64_t count;
    int *kinds;
    FfiBuffer **items;
} FfiBuffers;

typedef struct {
    const char *start;
    size_t length;
} FfiText;

typedef struct {
    FfiHeader header;
    int64_t count;
    int *kinds;
    FfiText **names;
    void **values;
} FfiAttributes;

typedef struct {
    FfiHeader header;
    const FfiApi *api;
    void *context;
    int stage;
    FfiBuffers inputs, outputs;
    FfiAttributes attributes;
} FfiFrame;

#endif
