core_sources += files(
  'functions.c',
  'images.c',
  'points.c',
  'pooling.c',
  'resampling.c',
  'unpooling.c',
)
