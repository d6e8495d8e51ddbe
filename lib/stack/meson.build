core_sources += files('generator.c', 'stack.c')
