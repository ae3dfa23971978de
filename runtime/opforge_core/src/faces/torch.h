/* PyTorch's tensors, read through DLPack's table of C functions. See TorchHost in _C.pyi. */
#ifndef OPFORGE_FACES_TORCH_H
#define OPFORGE_FACES_TORCH_H

#include "core.h"

extern PyTypeObject TorchHostType;

#endif
