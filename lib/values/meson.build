core_sources += files(
  'inherited.c',
  'local.c',
)
