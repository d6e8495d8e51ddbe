# ./dev libraries starts the servers and runs these programs. Looking for the packages takes
# seconds, so other builds leave it out.
if not get_option('library_tests')
  subdir_done()
endif
add_languages('cpp', native: false)

# Each library's source file, its packages, and whether it takes part in the trials.
real_libraries = {
  'asio.cpp': [['boost'], true],
  'cpython.c': [['python3-embed'], false],
  'grpc.cpp': [['grpc++'], true],
  'hiredis.c': [['hiredis'], true],
  'libcurl.c': [['libcurl'], true],
  'libevent.c': [['libevent_core', 'libevent_pthreads'], true],
  'libpq.c': [['libpq'], true],
  'libuv.c': [['libuv'], true],
  'mariadb.c': [['libmariadb'], true],
  'openmp.c': [['openmp'], false],
  'openssl.c': [['openssl'], true],
  'protobuf.cpp': [['protobuf'], false],
  'rocksdb.c': [['rocksdb'], false],
  'spdlog.cpp': [['spdlog'], false],
  'sqlite.c': [['sqlite3'], true],
}

tls_dep = dependency('openssl', include_type: 'system')
harness = static_library('harness', 'harness.c', 'client.c', 'echo_server.c',
                         dependencies: [cogo_dep, tls_dep])
mains = {}
foreach kind : ['crowd', 'trials']
  mains += {kind: static_library(kind, kind + '.c', dependencies: cogo_dep)}
endforeach

foreach source, about : real_libraries
  name = fs.stem(source)
  needs = [cogo_dep, tls_dep]
  foreach package : about[0]
    needs += dependency(package, include_type: 'system')
  endforeach
  flags = name == 'cpython' ? '-DPYTHON_PREFIX="@0@"'.format(needs[-1].get_variable('prefix')) : []
  # Debug information for these libraries' headers is slow to build.
  code = static_library('uses_' + name, source, dependencies: needs, c_args: flags,
                        override_options: ['debug=false', 'cpp_std=c++17'])
  foreach kind : about[1] ? ['crowd', 'trials'] : ['crowd']
    executable(name + '_' + kind, link_whole: [mains[kind], code], link_with: harness,
               dependencies: needs)
  endforeach
endforeach
