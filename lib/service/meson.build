core_sources += files(
  'pool.c',
  'rate.c',
)
