#include "core.h"

PyMethodDef routines_functions[] = {
    {0},
};
