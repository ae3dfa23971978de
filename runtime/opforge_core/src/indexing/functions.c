#include "core.h"

PyMethodDef indexing_functions[] = {
    {0},
};
