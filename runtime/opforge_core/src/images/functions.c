#include "core.h"

PyMethodDef images_functions[] = {
    {0},
};
