core_sources += files(
  'functions.c',
  'keys.c',
  'lanes.c',
  'middles.c',
  'nonzero.c',
  'search.c',
  'small_factors.c',
  'small_products.c',
  'sort.c',
  'stacks.c',
  'topk.c',
)
