core_sources += files(
  'combining.c',
  'functions.c',
  'moves.c',
  'planes.c',
  'repeats.c',
  'selection.c',
)
