core_sources += files('glibc.c', 'pool.c', 'slab.c')
