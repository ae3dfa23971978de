core_sources += files('functions.c')
