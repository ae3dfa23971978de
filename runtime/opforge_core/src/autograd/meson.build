core_sources += files(
  'derivative.c',
  'engine.c',
  'gradients.c',
  'history.c',
  'node.c',
  'plan.c',
  'saved.c',
)
