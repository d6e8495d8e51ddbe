core_sources += files(
  'stats.c',
)
