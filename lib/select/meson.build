core_sources += files(
  'descriptor_cases.c',
  'select.c',
)
