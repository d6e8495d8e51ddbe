core_sources += files('generator.c', 'guard.c', 'stack.c')
