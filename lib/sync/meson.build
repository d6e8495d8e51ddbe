core_sources += files(
  'chan.c',
  'mutex.c',
  'waitgroup.c',
)
