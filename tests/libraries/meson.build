# ./dev libraries starts the servers and runs these.
foreach name : ['hiredis', 'libcurl', 'libpq', 'openssl']
  executable(name, name + '.c', 'crowd.c', build_by_default: false,
             dependencies: [cogo_dep, dependency(name, required: false, disabler: true,
                                                 include_type: 'system')])
endforeach
