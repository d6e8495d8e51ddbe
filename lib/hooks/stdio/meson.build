hook_sources += files('jump_tables.c', 'stream_calls.c', 'stream_closing.c', 'stream_locks.c')
