# ./dev service starts the servers that it needs, and tests it.
service_needs = [cogo_dep]
foreach wanted : ['libpq', 'openssl']
  service_needs += dependency(wanted, required: false, disabler: true, include_type: 'system')
endforeach
executable('service',
  'connection.c', 'database.c', 'log.c', 'main.c', 'metrics.c', 'quote.c', 'request.c',
  'settings.c', 'upstream.c',
  c_args: '-D_GNU_SOURCE', dependencies: service_needs)
