core_sources += files(
  'handler.c',
  'interpreter.c',
  'routines.c',
)
