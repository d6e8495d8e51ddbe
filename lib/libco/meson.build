libco_includes = include_directories('../../include/cogo/libco')
hook_sources += files(
  'condition.c',
  'coroutine.c',
  'environment.c',
  'loop.c',
  'sockets.c',
  'specific.c',
)
