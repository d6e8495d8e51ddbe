unit_tests += {'signal_delivery': [files('addressees.c', 'ordinary.c', 'own.c', 'waiters.c'), cogo_dep]}
