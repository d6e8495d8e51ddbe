unit_tests += {'signal_delivery': [files('ordinary.c', 'own.c', 'waiters.c'), cogo_dep]}
