core_sources += files(
  'combining.c',
  'functions.c',
  'moves.c',
  'planes.c',
  'selection.c',
  'sequences.c',
)
