core_sources += files('glibc.c', 'home.c', 'pool.c', 'slab.c')
