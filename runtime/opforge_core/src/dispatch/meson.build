core_sources += files(
  'bind.c',
  'bodies.c',
  'dispatch.c',
  'external.c',
  'kinds.c',
  'op.c',
  'operands.c',
  'operator.c',
  'out.c',
  'scans.c',
  'settings.c',
  'shape_cache.c',
)
