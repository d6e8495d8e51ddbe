# ./dev models builds the checks itself. This gives clang-tidy their flags.
static_library('models', 'close.c', 'deque.c', 'explorer.c', 'identity.c', 'idle.c',
               'asymmetric_lock.c', 'bias.c', 'locks.c', 'lot.c', 'monitor.c', 'platform.c',
               'standby.c', 'wait.c', build_by_default: false,
               include_directories: ['shims', public_includes, private_includes])
