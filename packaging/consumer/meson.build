# A project of its own, with settings unlike cogo's, which a subproject inherits.
project('consumer', 'c', default_options: ['c_std=c11', 'warning_level=3', 'werror=true'])

executable('shared', 'server.c', c_args: '-DUSE_HOOKS', dependencies: dependency('cogo'))
executable('static', 'server.c', c_args: '-DUSE_HOOKS',
           dependencies: dependency('cogo', static: true))
executable('core', 'server.c', dependencies: dependency('cogo-core'))
executable('libco', 'libco.c', dependencies: dependency('cogo-libco'))
