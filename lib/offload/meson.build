core_sources += files('cancellable.c', 'inheritance.c', 'offload.c', 'pool.c', 'turns.c')
