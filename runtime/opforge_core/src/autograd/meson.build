core_sources += files(
  'derivative.c',
  'engine.c',
  'gradients.c',
  'history.c',
  'node.c',
  'parts.c',
  'plan.c',
  'saved.c',
)
