core_sources += files(
  'readiness.c',
  'select.c',
)
